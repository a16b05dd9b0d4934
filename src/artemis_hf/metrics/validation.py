"""Checks on what callers pass in, and the cleaning of captions."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from artemis_hf.emotions import EmotionSet
from artemis_hf.errors import InputError

_THOUGHT = "think(?:ing)?|thoughts?|reason(?:ing)?"
_OPENS = rf"<(?:{_THOUGHT})>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|think)\|>|<\|channel\|>analysis"
_CLOSES = rf"</(?:{_THOUGHT})>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|/think)\|>|<\|channel\|>final"
_REPLY = r"(?:<\|im_start\|>|<\|start_header_id\|>|<\|start\|>)assistant|<start_of_turn>model|<\|assistant\|>|\[/INST\]"
# In this order. A block that never closes was cut off, and one that never opens was opened by the prompt.
_MARKUP = [
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        rf"(?:{_OPENS}).*?(?:{_CLOSES}|\Z)",
        rf"\A.*(?:{_CLOSES}|{_REPLY})",
        r"<[|\uff5c][\w▁]+[|\uff5c]>|</?(?:s|answer)>|<(?:[bes]os|eot|pad|start|end|(?:start|end)_of_\w+|turn\|)>",
        r"(?-i:\[(?:CLS|SEP|PAD|[BES]OS)\]|\b(?:start|end)seq\b)",
    )
]


def composed(text: str) -> str:
    """An accent can be stored with its letter or after it. Both must be the same word."""
    return unicodedata.normalize("NFC", text)


def strip_markup(text: str) -> str:
    """What a model says, without its reasoning and its special tokens, such as `<think>` blocks and `<|im_end|>`."""
    said = text
    for pattern in _MARKUP:
        said = pattern.sub(" ", said)
    return text if said == text else " ".join(said.split())


def clean_captions(captions: Sequence[str], source: object, notes: list[str]) -> list[str]:
    """A system's captions as they are scored. `notes` is told how many had markup."""
    said = list(map(strip_markup, captions))
    if marked := sum(map(str.__ne__, said, captions)):
        notes.append(f"{marked:,} captions of {source} have <think> blocks or special tokens, which are left out.")
    return list(map(composed, said))


def as_list(values: Any, name: str, length: int | None = None) -> list[Any]:
    """`name` is the argument's, and `length` the number of predictions, if there must be one value for each."""
    if hasattr(values, "tolist"):  # arrays and tensors, whose elements are not plain strings and ints
        values = values.tolist()
    if isinstance(values, str):
        raise InputError(f"`{name}` must be a list, not the bare string {reprlib.repr(values)}. Wrap it in [ ].")
    if isinstance(values, bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"`{name}` must be a list, not {type(values).__name__}. Pass a list with one entry per item.")
    listed = list(values)
    if length is not None and len(listed) != length:
        raise InputError(f"Got {length} predictions but {len(listed)} entries in `{name}`. Pass one per prediction.")
    return listed


def as_strings(values: Any, name: str, length: int | None = None) -> list[str]:
    strings = as_list(values, name, length)
    for index, value in enumerate(strings):
        if not isinstance(value, str):
            raise InputError(f"`{name}[{index}]` is {reprlib.repr(value)}, not text. Pass a string, even an empty one.")
    return strings


def as_predictions(predictions: Any) -> list[str]:
    captions = as_strings(predictions, "predictions")
    if not captions:
        raise InputError("There is nothing to score: `predictions` is empty. Pass at least one caption.")
    return list(map(composed, captions))


def as_string_lists(values: Any, name: str, length: int | None = None) -> list[list[str]]:
    """One non-empty list of strings per item. A plain string stands for a list of one."""
    rows = [[row] if isinstance(row, str) else row for row in as_list(values, name, length)]
    return [_filled(as_strings(row, f"{name}[{index}]"), name, index) for index, row in enumerate(rows)]


def as_emotions(values: Any, name: str, length: int | None, emotions: EmotionSet) -> list[str]:
    """The set's own names, for names or for label ids, which are what the dataset's `emotion` column holds."""
    labels = as_list(values, name, length)
    try:
        return list(map(emotions.parse, labels))
    except InputError as error:
        raise InputError(f"`{name}`: {error}") from None


def as_emotion_lists(values: Any, name: str, length: int | None, emotions: EmotionSet) -> list[list[str]]:
    """One non-empty list of emotions per item."""
    rows = [[row] if isinstance(row, str | int) else row for row in as_list(values, name, length)]
    return [
        _filled(as_emotions(row, f"{name}[{index}]", None, emotions), name, index) for index, row in enumerate(rows)
    ]


def check_choice(value: Any, name: str, choices: Iterable[str]) -> None:
    if value not in (options := tuple(choices)):
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(options)}.")


def check_mapping(value: Any, name: str) -> None:
    if not isinstance(value, Mapping):
        raise InputError(f"`{name}` must be a dict, not {type(value).__name__}. Map each painting to a list.")


def _filled(row: list[str], name: str, index: int) -> list[str]:
    if not row:
        raise InputError(f"Item {index} has no {name}. Give it at least one, or leave the item out.")
    return row
