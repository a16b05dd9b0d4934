"""The layouts in which the field keeps captions, each turned into one table of text cells.

Besides CSV there are JSON Lines, a JSON list, COCO's and Karpathy's files, a dictionary from id to captions, and
Flickr's lines without a header. A JSON list becomes a list in a cell, as a CSV file would hold it.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from artemis_hf.data.images import EXTENSIONS
from artemis_hf.data.names import readable
from artemis_hf.data.tables import column_name, open_text, read_columns
from artemis_hf.errors import InputError

MAX_JSON_BYTES = 300_000_000
LIST_START = r"""^[\[(]\s*["'\]]"""

_LISTED_UNDER = ("annotations", "images", "data", "results", "predictions")
_FLICKR_LINE = re.compile(rf"([^\t|,]+?(?:#\d+|(?i:{'|'.join(map(re.escape, EXTENSIONS))})))\t(.*)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)

RoleOf = Callable[[str], str | None]
_Record = tuple[int, Any]


def read_cells(path: Path, required: Sequence[str], role_of: RoleOf) -> tuple[pa.Table, str]:
    """The columns that have a role and `line`, and what that counts: a `line` or an `item`. JSON may leave nulls."""
    named_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if named_json and path.is_file() and path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_JSON_BYTES // 10**6} MB for JSON. Keep only its captions.")
    with open_text(path) as file:
        start = file.read(4096).lstrip()
        file.seek(0)
        if named_json or (path.suffix.lower() not in (".csv", ".tsv") and start.startswith(("{", "["))):
            records, unit = _json_records(file.read(), path, role_of)
        elif _FLICKR_LINE.match(start.partition("\n")[0]):
            records, unit = list(_flickr_records(file, path)), "line"
        else:
            return read_columns(file, path, required, role_of), "line"

    rows = []
    seen: dict[str, None] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}, {unit} {number} is not an object. Write it like {{"image": ..., "caption": ...}}.'
            )
        fields = {column_name(key): value for key, value in record.items()}
        seen |= dict.fromkeys(fields)
        try:
            rows.append(
                {key: _cell(value, role_of) for key, value in fields.items() if role_of(key)} | {"line": number}
            )
        except TypeError as error:
            raise InputError(f"{path}, {unit} {number}: {error} Give a text, or a list of texts.") from None
    if rows and (missing := [role for role in required if role not in map(role_of, seen)]):
        has = ", ".join(seen)[:200]
        raise InputError(
            f"{path} has no key {', '.join(missing)} (it has: {has}). Give each item {', '.join(required)}."
        )
    schema = pa.schema({**{key: pa.string() for key in seen if role_of(key)}, "line": pa.int64()})
    return pa.Table.from_pylist(rows, schema), unit


def cell_list(cell: str) -> list[str] | None:
    """The texts of a list in a cell, as JSON, Python or NumPy writes it. None if the cell is no such list."""
    if not re.match(LIST_START, cell) or not re.fullmatch(r"\[[\s,]*\]|\(\s*,[\s,]*\)", _QUOTED.sub("", cell)):
        return None
    try:
        return json.loads(cell)
    except ValueError:
        try:
            return [ast.literal_eval(quoted) for quoted in _QUOTED.findall(cell)]
        except (ValueError, SyntaxError):
            return None


def _flickr_records(file: TextIO, path: Path) -> Iterator[_Record]:
    for number, line in enumerate(file, start=1):
        if cells := _FLICKR_LINE.match(line):
            yield number, {"image": re.sub(r"#\d+$", "", cells[1].strip()), "caption": cells[2].strip()}
        elif line.strip():
            raise InputError(f"{path}, line {number} is not like the first: an image, a tab and a caption. Mend it.")


def _json_records(text: str, path: Path, role_of: RoleOf) -> tuple[list[_Record], str]:
    values = list(_json_values(text, path))
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict):
        whole = _unwrapped(whole, role_of)
    records, unit = (list(enumerate(whole, start=1)), "item") if isinstance(whole, list) else (values, "line")
    return [(number, each) for number, record in records for each in _with_sentences(record)], unit


def _json_values(text: str, path: Path) -> Iterator[_Record]:
    """One or more values end to end, which covers JSON Lines and whole documents alike."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    position, line, content = 0, 1, re.compile(r"[^\s\ufeff]")
    while found := content.search(text, position):
        line += text.count("\n", position, found.start())
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Mend it.") from None
        except KeyError as error:
            raise InputError(f"{path}, line {line}: the key {error} is repeated. Give each once.") from None
        except (ValueError, RecursionError):
            raise InputError(
                f"{path}, line {line} holds too long a number, or is nested too deeply. Mend it."
            ) from None
        yield line, value
        line += text.count("\n", found.start(), position)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return fields


def _unwrapped(whole: dict[str, Any], role_of: RoleOf) -> list[Any] | None:
    """The items of a document that is one object. None if that object is itself an item."""
    if key := next((key for key in _LISTED_UNDER if _is_objects(whole.get(key))), None):
        images = whole.get("images", []) if key != "images" else []
        files = {str(image.get("id")): image.get("file_name") for image in images} if _is_objects(images) else {}
        return (
            [{"file_name": files.get(str(item.get("image_id")))} | item for item in whole[key]] if files else whole[key]
        )
    if whole.get("annotations") == [] or any(role_of(column_name(key)) == "caption" for key in whole):
        return whole.get("annotations")
    return [
        {"image_id": id_} | (each if isinstance(each, dict) else {"caption": each})
        for id_, value in whole.items()
        for each in (value if _is_objects(value) else [value])
    ]


def _with_sentences(record: Any) -> list[Any]:
    """One record for each sentence of an image in Karpathy's layout."""
    if isinstance(record, dict) and _is_objects(record.get("sentences")):
        return [
            {key: value for key, value in record.items() if key != "sentences"} | each for each in record["sentences"]
        ]
    return [record]


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _cell(value: Any, role_of: RoleOf, nested: bool = False) -> str | None:
    if isinstance(value, list) and not nested:
        return json.dumps([_cell(each, role_of, nested=True) for each in value], ensure_ascii=False)
    if isinstance(value, dict):  # {"caption": ...} in a list of references, or an image as `datasets` writes it
        inner = (each for key, each in value.items() if role_of(column_name(key)) == "caption" or key == "path")
        value = next(inner, value if nested else None)
    if isinstance(value, str):
        return value if value.isascii() else readable(value).encode(errors="replace").decode()
    if not nested and (value is None or value != value):  # pandas writes NaN for an empty cell
        return None
    if isinstance(value, int | float):
        return str(value)
    raise TypeError(f"a list holds {json.dumps(value)[:40]}.")
