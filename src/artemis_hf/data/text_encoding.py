"""Tell how a text file is encoded: UTF-8, UTF-16, UTF-32 or Windows-1252."""

import codecs
import re
from pathlib import Path

from artemis_hf.errors import InputError

_BLOCK = 1 << 20
_MARKS = (  # UTF-32 first: its little-endian mark starts like UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTAINERS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "a gzip archive",
    b"PAR1": "a Parquet file",
}
_INVALID_BYTE = re.compile("[\udc80-\udcff]")
_MULTIBYTE = re.compile("[^\x00-\x7f\udc80-\udcff]")


def detect_encoding(path: Path) -> str:
    """The name of the codec that reads the file."""
    with path.open("rb") as file:
        head = file.read(4096)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    for mark, kind in _CONTAINERS.items():
        if head.startswith(mark):
            raise InputError(f"{path} is {kind}, not a CSV file. Unpack it, or save it as CSV UTF-8.")
    if b"\0" not in head:
        return _single_byte_or_utf8(path, marked=head.startswith(codecs.BOM_UTF8))
    # UTF-16 without a mark: the high byte of every Latin letter is zero.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    raise InputError(f"{path} holds NUL bytes, so it is not plain text. Save the table as CSV UTF-8.")


def _single_byte_or_utf8(path: Path, marked: bool) -> str:
    valid = invalid = 0
    lines_before_invalid = 0
    with path.open(encoding="utf-8", errors="surrogateescape") as file:
        while block := file.read(_BLOCK):
            if not invalid:
                first = None if block.isascii() else _INVALID_BYTE.search(block)
                lines_before_invalid += block.count("\n", 0, first.start() if first else None)
            if not block.isascii():
                valid += len(_MULTIBYTE.findall(block))
                invalid += len(_INVALID_BYTE.findall(block))
    if not invalid:
        return "utf-8-sig"
    # Windows-1252 text is valid UTF-8 only by rare accident. A real mixture is garbled whichever way it is read.
    if marked or valid * 10 >= invalid:
        raise InputError(
            f"{path}, line {lines_before_invalid + 1}: this is not UTF-8, though other parts of the file are. "
            "Retype the line's special characters and save the file as CSV UTF-8."
        )
    return "cp1252"
