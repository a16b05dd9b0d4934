"""Checks on what callers pass in. Each returns plain lists, or raises an error that names the fix."""

import reprlib
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError


def as_list(values: Any, name: str, length: int | None = None) -> list[Any]:
    """Turn an argument into a plain list.

    Args:
        values: Any iterable, array or tensor.
        name: The argument's name, for the error message.
        length: The number of predictions, if there must be one value for each.

    Raises:
        InputError: `values` is a string, bytes, a mapping or not iterable, or has another length.
    """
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
    return captions


def as_string_lists(values: Any, name: str, length: int | None = None) -> list[list[str]]:
    """One non-empty list of strings per item. A plain string stands for a list of one."""
    rows = as_list(values, name, length)
    # Well-formed input is recognised without a Python loop; only the rest is walked to find the culprit.
    if set(map(type, rows)) <= {list} and all(rows) and set(map(type, chain.from_iterable(rows))) <= {str}:
        return rows
    rows = [[row] if isinstance(row, str) else row for row in rows]
    return [_filled(as_strings(row, f"{name}[{index}]"), name, index) for index, row in enumerate(rows)]


def as_emotions(
    values: Any, name: str, length: int | None = None, emotions: EmotionSet = ARTEMIS_EMOTIONS
) -> list[str]:
    """The set's own names, for names or for label ids, which are what the dataset's `emotion` column holds."""
    labels = as_list(values, name, length)
    try:
        return list(map(emotions.parse, labels))
    except InputError as error:
        raise InputError(f"`{name}`: {error}") from None


def as_emotion_lists(
    values: Any, name: str, length: int | None = None, emotions: EmotionSet = ARTEMIS_EMOTIONS
) -> list[list[str]]:
    """One non-empty list of emotions per item."""
    rows = as_list(values, name, length)
    rows = [[row] if isinstance(row, str | int) else row for row in rows]
    return [
        _filled(as_emotions(row, f"{name}[{index}]", None, emotions), name, index) for index, row in enumerate(rows)
    ]


def check_choice(value: Any, name: str, choices: Iterable[str]) -> None:
    if value not in (options := tuple(choices)):
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(options)}.")


def check_mapping(value: Any, name: str) -> None:
    """Check that an argument is a dictionary or another mapping.

    Args:
        value: The argument.
        name: Its name, for the error message.

    Raises:
        InputError: It is not a mapping.
    """
    if not isinstance(value, Mapping):
        raise InputError(f"`{name}` must be a dict, not {type(value).__name__}. Map each painting to a list.")


def _filled(row: list[str], name: str, index: int) -> list[str]:
    if not row:
        raise InputError(f"Item {index} has no {name}. Give it at least one, or leave the item out.")
    return row
