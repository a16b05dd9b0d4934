"""Match the names in tables to image files.

Names are looked up in a listing of the folders and never joined to a path, so none can reach outside them.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from artemis_hf.data.images import find_images
from artemis_hf.data.matching import Entry, Index, Matcher, Matches
from artemis_hf.data.names import Name, match_key
from artemis_hf.errors import InputError


@dataclass(frozen=True, slots=True)
class Painting:
    name: Name
    """The one spelling that stands for all that lead to `path`."""
    path: Path


class ImageCatalog(Matcher):
    """The images under some folders. Where several folders have a painting, the first wins."""

    def __init__(self, roots: Sequence[Path]) -> None:
        if not roots:
            raise InputError("No image folder was given. Give one with --images.")
        self._entries, self._tops = [], []
        for index, root in enumerate(roots):
            if not root.is_dir():
                raise InputError(f"{root} is not a folder. Give --images the unpacked folder of the paintings.")
            top, depth = match_key(root.resolve().name), len(root.parts)
            self._tops.append(top)
            for path in find_images([root]):
                self._entries.append(Entry(str(path), (top, *map(match_key, path.parts[depth:-1])), path.name, index))

    def _missing(self, name: Name) -> str:
        return f"No image is named {name.id!r}. Add it, or give its folder with --images."

    def _find(self, name: Name, index: Index) -> list[Entry]:
        found = super()._find(name, index)
        if found or not name.style or "/" in name.painting:
            return found
        # A table with styles beside a flat folder.
        flat = (
            entry for top in dict.fromkeys(self._tops) for entry in Matcher._find(self, Name(top, name.painting), index)
        )
        return [entry for entry in flat if len(entry.folders) == 1]

    def _narrow(self, name: Name, entries: list[Entry]) -> list[Entry]:
        entries = super()._narrow(name, entries)
        return entries[:1] if len(entries) > 1 and _are_copies([Path(entry.target) for entry in entries]) else entries


def identify(matches: Matches) -> dict[Name, Painting]:
    """The painting behind each name that a catalog has found."""
    spellings: dict[Path, list[Name]] = defaultdict(list)
    for name, target in matches.found.items():
        spellings[Path(target)].append(name)
    return {
        name: Painting(chosen, path) for path, chosen in _distinct_names(spellings).items() for name in spellings[path]
    }


def _distinct_names(spellings: dict[Path, list[Name]]) -> dict[Path, Name]:
    """One name per file, whatever the order of the rows. It keeps its extension only to tell two files apart."""
    paths_by_id: dict[str, list[Path]] = defaultdict(list)
    best = {}
    for path, group in spellings.items():
        stem, style = _nfc(path.stem), _nfc(path.parent.name)
        best[path] = min(
            group, key=lambda name: (not name.style, name.style != style, _short(name, path).painting != stem, name)
        )
        paths_by_id[_short(best[path], path).id].append(path)
    return {
        path: _short(best[path], path) if len(paths) == 1 else best[path]
        for paths in paths_by_id.values()
        for path in paths
    }


def _short(name: Name, path: Path) -> Name:
    is_stem = match_key(name.painting.rpartition("/")[2]) == match_key(path.stem)
    return name if is_stem else name.without_extension()


def _are_copies(files: Sequence[Path]) -> bool:
    """Whether the files are one painting, unpacked more than once."""
    try:
        return len({file.stat().st_size for file in files}) == 1 and all(
            file.read_bytes() == files[0].read_bytes() for file in files[1:]
        )
    except OSError:
        return False


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
