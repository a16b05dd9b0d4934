"""The CSV or JSON Lines file of captions that `caption --out` writes, and goes on with."""

import csv
import io
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path

from artemis_hf.errors import InputError
from artemis_hf.storage import check_writable

_COLUMNS = ["image", "emotion", "caption"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class CaptionRow:
    image: str
    emotion: str | None
    caption: str


class CaptionFile:
    """Rows are only ever added. An image's path is absolute, or leads from the file's own folder.

    A last row without its line break may have been cut short. It is dropped, when the next row comes, if it cannot be
    read or is one that `will_redo` accepts.
    """

    def __init__(self, path: Path, will_redo: Callable[[CaptionRow], bool]) -> None:
        if path.suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
            raise InputError(f"Cannot tell the format of {path}. End its name in .csv or .jsonl.")
        check_writable(path)
        self.path, self._is_csv = path, path.suffix.lower() == ".csv"
        content = path.read_bytes() if path.exists() else b""
        self._whole, self._line_break = content.rfind(b"\n") + 1, ""
        rows = self._parse(content[: self._whole])
        if rows is None or (not self._whole and not self._could_begin(content)):
            raise InputError(f"{path} exists and is not a captions file of artemis-hf. Choose another --out.")
        with_last = self._parse(content) if self._whole < len(content) else None
        if with_last and len(with_last) > len(rows) and not will_redo(self._located(with_last[-1])):
            rows, self._whole, self._line_break = with_last, len(content), "\r\n" if self._is_csv else "\n"
        self.rows = list(map(self._located, rows))

    def append(self, rows: Sequence[CaptionRow]) -> None:
        if self.path.parent.resolve() != Path.cwd():
            rows = [replace(row, image=str(Path(row.image).absolute())) for row in rows]
        text = io.StringIO()
        text.write(self._line_break)
        self._line_break = ""
        if self._is_csv:
            csv.writer(text).writerows([*([] if self._whole else [_COLUMNS]), *map(_cells, rows)])
        else:
            text.writelines(json.dumps(asdict(row)) + "\n" for row in rows)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.truncate(self._whole)
            self._whole += file.write(text.getvalue().encode("utf-8", "surrogateescape"))

    def _located(self, row: CaptionRow) -> CaptionRow:
        """Version 0.1 wrote paths that lead from the working directory, so a path that leads nowhere stays as it is."""
        path = self.path.parent / row.image
        return replace(row, image=str(path)) if os.path.lexists(path) else row

    def _could_begin(self, content: bytes) -> bool:
        start = ",".join(_COLUMNS).encode() + b"\r" if self._is_csv else b'{"image": '
        return start.startswith(content) or (not self._is_csv and content.startswith(start) and self._is_ours(content))

    def _is_ours(self, line: bytes) -> bool:
        """Not if it is whole, and yet no row."""
        return self._parse(line) is not None or not line.rstrip().endswith(b"}")

    def _parse(self, content: bytes) -> list[CaptionRow] | None:
        text = content.decode("utf-8-sig", "surrogateescape")
        try:
            if not self._is_csv:
                return [CaptionRow(**json.loads(line)) for line in text.split("\n") if line.strip()]
            header, *lines = list(filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))) or [_COLUMNS]
            rows = [CaptionRow(image, emotion or None, _unguarded(caption)) for image, emotion, caption in lines]
        except (ValueError, TypeError, csv.Error):
            return None
        return rows if header == _COLUMNS else None


def _cells(row: CaptionRow) -> list[str]:
    """A spreadsheet would run a cell that starts like a formula. "./" leaves a path what it was."""
    image, emotion, caption = astuple(row)
    guarded_image = f"./{image}" if image.startswith(_FORMULA_STARTS) else image
    return [guarded_image, emotion or "", f"'{caption}" if caption.startswith(_FORMULA_STARTS) else caption]


def _unguarded(caption: str) -> str:
    return caption[1:] if caption.startswith("'") and caption[1:].startswith(_FORMULA_STARTS) else caption
