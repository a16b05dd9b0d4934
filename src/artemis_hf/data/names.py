"""Painting names, and when two spellings are the same name."""

import re
import unicodedata
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.images import EXTENSIONS

URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://|/data/(upload|local-files)/")
"""How an address starts. Label Studio leaves its own server's name out."""

_SEPARATOR = "\x1f"
# UTF-8 continuation bytes as Latin-1 shows them, and as Windows-1252 does.
_CONTINUATIONS = {
    character: byte
    for byte in range(0x80, 0xC0)
    for character in chr(byte) + bytes([byte]).decode("cp1252", errors="ignore")
}
_UNDECODED = re.compile("[\udc80-\udcff]+")
_GARBLED = re.compile("([\xe0-\xef])([{0}]{{2}})|([\xc2-\xde\xe2-\xfe])([{0}])".format("".join(_CONTINUATIONS)))


class Name(NamedTuple):
    """A painting as a table names it. `style` is empty in a set that has no styles."""

    style: str
    painting: str
    folder: str = ""
    """Where the table is, if pictures beside it should come before others of the name."""

    @classmethod
    def unpack(cls, packed: str, folder: str = "") -> "Name":
        """Read one value of `pack_names`."""
        style, _, painting = packed.partition(_SEPARATOR)
        return cls.of(style, painting)._replace(folder=folder)

    @classmethod
    def of(cls, style: str, painting: str) -> "Name":
        """From two cells. The second may be an address, or a path that starts with the first."""
        style, painting = (unicodedata.normalize("NFC", cell) for cell in (style, painting))
        painting = _without_query(painting) if URL.match(painting) else painting.replace("\\", "/").removeprefix("./")
        return cls(style, painting.removeprefix(f"{style}/") if style else painting)

    @property
    def id(self) -> str:
        return f"{self.style}/{self.painting}" if self.style else self.painting

    def without_extension(self) -> "Name":
        """Other dots belong to the name: `st.-luke` stays whole."""
        if self.painting.lower().endswith(EXTENSIONS):
            return self._replace(painting=self.painting.rpartition(".")[0])
        return self


def pack_names(styles: pa.ChunkedArray, paintings: pa.ChunkedArray) -> pa.ChunkedArray:
    """One string per row for the two columns, so that rows group by name; null where there is no painting."""
    return pc.if_else(pc.equal(paintings, ""), None, pc.binary_join_element_wise(styles, paintings, _SEPARATOR))


def _without_query(url: str) -> str:
    """A signed address holds a secret that changes. The query stays only where nothing else names the picture."""
    path, _, query = url.partition("?")
    if path.lower().endswith(EXTENSIONS):
        return path
    files = [value for _, value in parse_qsl(query) if value.lower().endswith(EXTENSIONS)]
    return f"{path.rstrip('/')}/{files[0]}" if files else url


def readable(text: str) -> str:
    """Text that holds a file name, with any bytes that the system could not decode read as UTF-8 or Latin-1."""
    return text if text.isascii() else _UNDECODED.sub(_decode, text)


def match_key(text: str) -> str:
    """Equal for spellings that differ in Unicode form, case, spaces for underscores, or garbled accents."""
    return unicodedata.normalize("NFC", ungarbled(text).casefold()).replace(" ", "_")


def ascii_keys(text: str) -> set[str]:
    """The ASCII letters and digits of a name, which survive what copies do to accents, apostrophes and hyphens.

    An accented letter leaves its base letter in some copies and nothing in others, so there may be several keys.
    """
    forms = {unicodedata.normalize(form, each) for form in ("NFC", "NFD", "NFKD") for each in (text, ungarbled(text))}
    return {re.sub("[^a-zA-Z0-9]", "", form).lower() for form in forms} - {""}


def ungarbled(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", readable(text))
        # To the end, since a sound name can look garbled too, and must meet its garbled form somewhere.
        while (repaired := _GARBLED.sub(_repair, text)) != text:
            text = repaired
    return text


def _decode(match: re.Match[str]) -> str:
    raw = match[0].encode(errors="surrogateescape")
    with suppress(UnicodeDecodeError):
        return raw.decode()
    return raw.decode("latin-1")


def _repair(match: re.Match[str]) -> str:
    """ArtEmis's accents are UTF-8 misread as Latin-1 and then lower-cased, which moved two-byte leads by 0x20."""
    lead, rest = (match[1], match[2]) if match[1] else (match[3].upper(), match[4])
    with suppress(UnicodeDecodeError):
        return bytes([ord(lead), *(_CONTINUATIONS[character] for character in rest)]).decode()
    return match[0]
