"""The CSV or JSON Lines file of captions that `caption --out` writes, and goes on with."""

import csv
import io
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path

import portalocker

from artemis_hf.data.captions import FORMULA_STARTS, unguarded
from artemis_hf.errors import InputError
from artemis_hf.storage import check_writable

_COLUMNS = ["image", "emotion", "caption"]
_CHECKED_ROWS = 3


@dataclass(frozen=True)
class CaptionRow:
    """One caption of an image file, as `caption_files` writes it.

    Attributes:
        image: The path of the image.
        emotion: The emotion that the caption explains, or `None` for a plain speaker.
        caption: The caption's text.
    """

    image: str
    emotion: str | None
    caption: str

    @property
    def key(self) -> tuple[str, str | None]:
        """The image's real path and the emotion, which are equal for rows about the same file and emotion."""
        return os.path.realpath(self.image), self.emotion


class CaptionFile:
    """Rows are only ever added, by any number of processes. An image's path is absolute, or leads from the file.

    A person's annotations have the same columns, so a file is taken for the speaker's own only if `say_again`, which
    gives None where it cannot tell, repeats one of its captions.
    """

    def __init__(self, path: Path, say_again: Callable[[CaptionRow], str | None]) -> None:
        if path.suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
            raise InputError(f"Cannot tell the format of {path}. End its name in .csv or .jsonl.")
        check_writable(path)
        self.path, self._is_csv, self._say_again = path, path.suffix.lower() == ".csv", say_again
        self._read(path.read_bytes() if path.exists() else b"")

    def _read(self, content: bytes) -> None:
        """A last row without its line break is written anew only if it is unreadable, or the start of its caption."""
        self._size, self._kept, self._line_break = len(content), content.rfind(b"\n") + 1, b""
        self._mended: list[CaptionRow] = []
        rows = self._parse(content[: self._kept])
        if rows is None or (not self._kept and not self._could_begin(content)):
            raise InputError(f"{self.path} exists and is not a captions file of artemis-hf. Choose another --out.")
        for last in (self._parse(content) or [])[len(rows) :] if self._kept < len(content) else []:
            whole = self._say_again(last)
            if whole and whole.startswith(last.caption):
                last = replace(last, caption=whole)
                self._mended = [last]
            else:
                self._kept, self._line_break = len(content), b"\r\n" if self._is_csv else b"\n"
            rows.append(last)
        typed = self._is_csv and b"\r\n" not in content  # A nearest neighbour can repeat a person's very words.
        if rows and (typed or not self._is_speakers(rows)):
            raise InputError(f"{self.path} holds a person's or another speaker's captions. Choose another --out.")
        self.done = {row.key for row in rows}

    def append(self, rows: Sequence[CaptionRow]) -> list[CaptionRow]:
        """Adds the rows that the file lacks, and returns them. A last row that was cut short is completed."""
        if not rows and not self._mended:
            return []
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            with suppress(portalocker.LockException):  # Some network disks have no locks.
                portalocker.lock(file, portalocker.LOCK_EX)
            if file.seek(0, os.SEEK_END) != self._size:  # Another run has written since.
                file.seek(0)
                self._read(file.read())
            new = [row for row in rows if row.key not in self.done]
            if not new and not self._mended:
                return []
            file.truncate(self._kept)
            self._size = self._kept = self._kept + file.write(self._line_break + self._encoded(self._mended + new))
        self._line_break, self._mended = b"", []
        self.done |= {row.key for row in new}
        return new

    def _is_speakers(self, rows: list[CaptionRow]) -> bool:
        checked = rows[:: max(1, len(rows) // _CHECKED_ROWS)][:_CHECKED_ROWS]
        return any(self._say_again(row) == row.caption for row in checked)

    def _could_begin(self, content: bytes) -> bool:
        start = ",".join(_COLUMNS).encode() + b"\r" if self._is_csv else b'{"image": '
        if start.startswith(content):
            return True
        is_foreign = self._parse(content) is None and content.rstrip().endswith(b"}")  # whole, and yet no row
        return not self._is_csv and content.startswith(start) and not is_foreign

    def _parse(self, content: bytes) -> list[CaptionRow] | None:
        text = content.decode("utf-8-sig", "surrogateescape")
        try:
            if not self._is_csv:
                return [self._located(CaptionRow(**json.loads(line))) for line in text.split("\n") if line.strip()]
            header, *lines = list(filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))) or [_COLUMNS]
            rows = [CaptionRow(image, emotion or None, unguarded(caption)) for image, emotion, caption in lines]
            return list(map(self._located, rows)) if header == _COLUMNS else None
        except (ValueError, TypeError, csv.Error):
            return None

    def _located(self, row: CaptionRow) -> CaptionRow:
        """Version 0.1 wrote paths that lead from the working directory, so a path that leads nowhere stays as it is."""
        path = self.path.parent / row.image
        return replace(row, image=str(path)) if os.path.lexists(path) else row

    def _encoded(self, rows: Sequence[CaptionRow]) -> bytes:
        if self.path.parent.resolve() != Path.cwd():
            rows = [replace(row, image=str(Path(row.image).absolute())) for row in rows]
        text = io.StringIO()
        if self._is_csv:
            csv.writer(text).writerows([*([] if self._kept else [_COLUMNS]), *map(_cells, rows)])
        else:
            text.writelines(json.dumps(asdict(row), ensure_ascii=False) + "\n" for row in rows)
        return text.getvalue().encode("utf-8", "surrogateescape" if self._is_csv else "backslashreplace")


def _cells(row: CaptionRow) -> list[str]:
    """A spreadsheet would run a cell that starts like a formula. "./" leaves a path what it was."""
    image, emotion, caption = astuple(row)
    guarded_image = f"./{image}" if image.startswith(FORMULA_STARTS) else image
    return [guarded_image, emotion or "", f"'{caption}" if caption.startswith(FORMULA_STARTS) else caption]
