"""The layouts in which the field keeps captions, each turned into one table of cells.

Besides CSV there are JSON Lines, a JSON list, COCO's, Karpathy's and lmms-eval's files, a dictionary from id to
captions, Flickr's lines without a header, and a folder with a text file for each picture.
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
from artemis_hf.data.tables import LINE, column_name, open_text, read_columns
from artemis_hf.errors import InputError

MAX_JSON_BYTES = 300_000_000
LIST_START = r"""^[\[(]\s*["'\]]"""

_LISTED_UNDER = ("annotations", "images", "data", "results", "predictions", "logs")
_FLICKR_LINE = re.compile(rf"([^\t|,]+?(?:#\d+|(?i:{'|'.join(map(re.escape, EXTENSIONS))})))\t(.*)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)

RoleOf = Callable[[str], str | None]
_Record = tuple[int, Any]


def read_cells(
    path: Path, required: Sequence[str], role_of: RoleOf, encoding: str | None, one_each: bool
) -> tuple[pa.Table, str]:
    """The columns that have a role and `LINE`, and what that counts: a `line`, an `item` or a `text file`.

    Cells are text or null, but a column of captions in which JSON has a list holds lists. With `one_each`, a picture's
    text file is one caption, and not one a line.
    """
    if path.is_dir():
        return _table(list(_text_files(path, encoding, one_each)), "text file", path, required, role_of)
    named_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if named_json and path.is_file() and path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_JSON_BYTES // 10**6} MB for JSON. Keep only its captions.")
    with open_text(path, encoding) as file:
        start = file.read(4096).lstrip()
        file.seek(0)
        if named_json or (path.suffix.lower() not in (".csv", ".tsv") and start.startswith(("{", "["))):
            return _table(*_json_records(file.read(), path, role_of), path, required, role_of)
        if _FLICKR_LINE.match(start.partition("\n")[0]):
            return _table(list(_flickr_records(file, path)), "line", path, required, role_of)
        return read_columns(file, path, required, role_of), "line"


def _table(
    records: list[_Record], unit: str, path: Path, required: Sequence[str], role_of: RoleOf
) -> tuple[pa.Table, str]:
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
            rows.append({key: _cell(value, role_of) for key, value in fields.items() if role_of(key)})
        except TypeError as error:
            raise InputError(f"{path}, {unit} {number}: {error} Give a text, or a list of texts.") from None
    if rows and (missing := [role for role in required if role not in map(role_of, seen)]):
        raise InputError(
            f"{path} has no key {', '.join(missing)} (it has: {', '.join(seen)[:200]}). "
            f"Name the right one with --column {missing[0]}=NAME."
        )
    columns = {key: _column([row.get(key) for row in rows], role_of(key)) for key in seen if role_of(key)}
    return pa.table(columns | {LINE: pa.array([number for number, _ in records], pa.int64())}), unit


def _column(cells: list[Any], role: str | None) -> pa.Array:
    if role == "caption" and any(isinstance(cell, list) for cell in cells):
        return pa.array([[cell] if isinstance(cell, str) else cell for cell in cells], pa.list_(pa.string()))
    texts = [json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell for cell in cells]
    return pa.array(texts, pa.string())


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


def text_files(folder: Path) -> dict[Path, str]:
    """The text files of a folder, with the picture that each is about. Among pictures, other text files are not."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    names = [name for name in names if not re.search(r"(^|/)(\.|__MACOSX/)", name)]
    pictures = [name for name in names if name.lower().endswith(EXTENSIONS)]
    described = {*pictures, *(name.rpartition(".")[0] for name in pictures)}
    texts = {folder / name: name[:-4] for name in names if name.lower().endswith(".txt")}
    return {path: name for path, name in texts.items() if name in described or not pictures}


def _text_files(folder: Path, encoding: str | None, one_each: bool) -> Iterator[_Record]:
    if not (files := text_files(folder)):
        raise InputError(f"{folder} has no captions. Give a caption file, or a folder with a .txt for each picture.")
    for number, (path, picture) in enumerate(files.items(), start=1):
        with open_text(path, encoding) as file:
            lines = [line.strip() for line in file if line.strip()]
        yield number, {"image": picture, "caption": " ".join(lines) if one_each else lines}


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
    return [(number, each) for number, record in records for each in _flattened(record)], unit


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


def _flattened(record: Any) -> list[Any]:
    """One record for each of Karpathy's sentences. lmms-eval keeps a sample's image with its document or a metric."""
    if not isinstance(record, dict):
        return [record]
    if _is_objects(record.get("sentences")):
        image = {key: value for key, value in record.items() if key != "sentences"}
        return [image | sentence for sentence in record["sentences"]]
    if "filtered_resps" in record:
        parts = [part for part in record.values() if isinstance(part, dict)]
        return [{key: part[key] for part in parts for key in ("image_id", "emotion") if key in part} | record]
    return [record]


def _is_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) for each in value)


def _cell(value: Any, role_of: RoleOf, nested: bool = False) -> Any:
    if isinstance(value, list) and not nested:
        return [_cell(each, role_of, nested=True) for each in value]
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
