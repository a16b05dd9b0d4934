"""Reads the captions that any system wrote, with their references: JSON Lines, COCO files or CSV."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artemis_hf.data.annotations import MAX_CAPTION_CHARACTERS, NAME_ALIASES
from artemis_hf.data.names import Name
from artemis_hf.data.tables import column_name, open_text, read_table
from artemis_hf.emotions import parse_emotion
from artemis_hf.errors import InputError

MAX_JSON_BYTES = 300_000_000

_ID_KEYS = ("image_id", "painting", *NAME_ALIASES["painting"], "id")
_TEXT_KEYS = ("prediction", "caption", "utterance")
_Record = tuple[str, dict[str, Any]]
"""Where a record stands, for messages, and its fields."""


@dataclass(frozen=True)
class Prediction:
    text: str
    references: list[str]
    emotion: str | None
    reference_emotions: list[str] | None
    image: str | None


def read_predictions(path: Path, references: Path | None) -> list[Prediction]:
    """With `references`, those are looked up by the image's id, or line by line when neither file has ids."""
    records = _records(path)
    if references is not None:
        records = _joined(records, _records(references, predicted=False), references)
    predictions = [_prediction(place, fields) for place, fields in records]
    for name in ("emotion", "reference_emotions"):
        given = [getattr(prediction, name) is not None for prediction in predictions]
        if any(given) and not all(given):
            raise InputError(f"{records[given.index(False)][0]} has no `{name}`, but other items do. Give it for all.")
    return predictions


def _records(path: Path, predicted: bool = True) -> list[_Record]:
    records = _json_records(path) if _is_json(path) else _table_records(path, predicted)
    if not records:
        raise InputError(f"{path} holds no captions. Give a file with at least one.")
    for place, fields in records:
        if not isinstance(fields, dict):
            raise InputError(f'{place} is not an object. Write it like {{"prediction": "...", "references": ["..."]}}.')
    return [(place, {column_name(key): value for key, value in fields.items()}) for place, fields in records]


def _is_json(path: Path) -> bool:
    if path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl"):
        return path.suffix.lower().startswith(".json")
    with open_text(path) as file:
        return file.read(4096).lstrip().startswith(("{", "["))


def _json_records(path: Path) -> list[_Record]:
    """One or more JSON values end to end, which covers JSON Lines and whole documents alike."""
    if path.exists() and path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_JSON_BYTES // 10**6} MB for JSON. Keep only its captions.")
    with open_text(path) as file:
        text, decoder, values = file.read(), json.JSONDecoder(), []
    space, position, line = re.compile(r"[\s\ufeff]*"), 0, 1
    while (start := space.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Mend it.") from None
        except RecursionError:
            raise InputError(f"{path}, line {line} is nested too deeply to be a caption. Mend it.") from None
        values.append((f"{path}, line {line}", value))
        line += text.count("\n", start, position)
    if len(values) == 1:
        whole = values[0][1]
        if isinstance(items := whole.get("annotations") if isinstance(whole, dict) else whole, list):
            return [(f"{path}, item {number}", item) for number, item in enumerate(items, start=1)]
    return values


def _table_records(path: Path, predicted: bool) -> list[_Record]:
    """References are the columns `reference`, `reference_1`, `reference_2` and so on."""
    wanted = (
        {"prediction": _TEXT_KEYS} if predicted else {"reference": ("reference_1", "reference1", *_TEXT_KEYS[::-1])}
    )
    table = read_table(path, list(wanted), aliases=wanted, line_column="Line")
    columns = [name for name in table.column_names if re.fullmatch(r"reference_?\d*", name)]
    if lists := [name for name in ("references", "reference_emotions") if name in table.column_names]:
        raise InputError(
            f"{path} has a list in the column `{lists[0]}`. Use reference_1, reference_2..., or JSON Lines."
        )
    records = []
    for row in table.to_pylist():
        row["emotion"] = row.get("emotion") or None
        if columns:
            row["references"] = [row[name] for name in columns if row[name]]
        if not predicted and len(columns) == 1:
            row["reference_emotions"] = [row["emotion"]]
        records.append((f"{path}, line {row['Line']}", row))
    return records


def _joined(records: list[_Record], known: list[_Record], path: Path) -> list[_Record]:
    by_line = all(_image(fields) is None for _, fields in records + known)
    if by_line and len(records) != len(known):
        raise InputError(f"{path} has {len(known):,} items for {len(records):,} captions. Give both an `image_id`.")
    texts: dict[Any, list[str]] = {}
    emotions: dict[Any, list[Any]] = {}
    for line, (place, fields) in enumerate(known):
        key = line if by_line else _image(fields)
        if key is None:
            raise InputError(f"{place} has no `image_id`. Give every reference one.")
        single = "references" not in fields
        found = _texts(place, [_first(fields, (*_TEXT_KEYS[::-1], "reference"))] if single else fields["references"])
        texts.setdefault(key, []).extend(found)
        labels = [fields.get("emotion")] if single else fields.get("reference_emotions") or [None] * len(found)
        emotions.setdefault(key, []).extend(labels)
    stems = Counter(map(_stem, texts))
    spellings = {_stem(key): key for key in texts if stems[_stem(key)] == 1}
    joined = []
    for line, (place, fields) in enumerate(records):
        key = line if by_line else _image(fields)
        key = key if key in texts else spellings.get(_stem(key), key)
        if key not in texts:
            raise InputError(f"{place}: {path} has no references for the image {key!r}. Give the matching file.")
        labelled = emotions[key] if all(emotions[key]) else None
        joined.append((place, fields | {"references": texts[key], "reference_emotions": labelled}))
    return joined


def _image(fields: dict[str, Any]) -> str | None:
    key = next((key for key in _ID_KEYS if fields.get(key) not in (None, "")), None)
    if key is None:
        return None
    style = fields.get("art_style") if key in ("painting", *NAME_ALIASES["painting"]) else None
    return Name.of(str(style or ""), str(fields[key])).id


def _stem(image: object) -> str:
    return Name("", str(image)).without_extension().id


def _first(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _prediction(place: str, fields: dict[str, Any]) -> Prediction:
    text = _first(fields, _TEXT_KEYS)
    if not isinstance(text, str):
        raise InputError(f"{place} has no `prediction` that is text. Give one, even if it is empty.")
    if "references" not in fields:
        raise InputError(f"{place} has no `references`. Add them, or give their file with --references.")
    references = _texts(place, fields["references"])
    _texts(place, [text])
    emotion, labels = fields.get("emotion"), fields.get("reference_emotions")
    if labels is not None and (not isinstance(labels, list) or len(labels) != len(references)):
        raise InputError(f"{place}: `reference_emotions` must be a list with one emotion for each reference.")
    try:
        emotion = None if emotion is None else parse_emotion(emotion)
        labels = None if labels is None else [parse_emotion(label) for label in labels]
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return Prediction(text, references, emotion, labels, _image(fields))


def _texts(place: str, values: Any) -> list[str]:
    if not isinstance(values, list) or not values or not all(isinstance(value, str) for value in values):
        raise InputError(f'{place}: the references must be a list of one or more texts, like ["...", "..."].')
    if max(map(len, values)) > MAX_CAPTION_CHARACTERS:
        raise InputError(f"{place}: a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. Shorten it.")
    return values
