"""Match the names in tables to image files.

Names are looked up in a listing of the folders and never joined to a path, so none can reach outside them.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from artemis_hf.data.images import find_images
from artemis_hf.data.names import Name, match_key
from artemis_hf.errors import InputError


@dataclass(frozen=True, slots=True)
class Painting:
    name: Name
    """The one spelling that stands for all that lead to `path`."""
    path: Path


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    root: int
    folders: tuple[str, ...]
    """Match keys of the image folder's own name and of the sub-folders down to the file."""


class ImageCatalog:
    """The images under some folders. Where several folders have a painting, the first wins."""

    def __init__(self, roots: Sequence[Path]) -> None:
        if not roots:
            raise InputError("No image folder was given. Give one with --images.")
        self._by_stem: dict[str, list[_File]] = defaultdict(list)
        for index, root in enumerate(roots):
            if not root.is_dir():
                raise InputError(f"{root} is not a folder. Give --images the unpacked folder of the paintings.")
            top, depth = root.resolve().name, len(root.parts)
            for path in find_images([root]):
                folders = tuple(map(match_key, (top, *path.parts[depth:-1])))
                self._by_stem[match_key(path.stem)].append(_File(path, index, folders))

    def candidates(self, name: Name) -> list[Path]:
        """The files that fit the name best: none, one, or several if it is ambiguous."""
        *folders, last = [part for part in name.id.split("/") if part not in ("", ".")] or [""]
        stem = Name("", last).without_extension().painting
        files = self._by_stem.get(match_key(last)) or self._by_stem.get(match_key(stem), [])
        wanted = tuple(map(match_key, folders))
        inside = [file for file in files if _end_alike(file.folders, wanted)]
        if not inside and "/" not in name.painting:  # A table with styles beside a flat folder.
            inside = [file for file in files if len(file.folders) == 1]
        preferences: tuple[Callable[[_File], bool], ...] = (
            lambda file: match_key(file.path.name) == match_key(last),
            lambda file: file.root == inside[0].root,
            lambda file: file.folders[1:] == wanted,
            lambda file: _nfc(file.path.stem) == stem,
        )
        for preferred in preferences:
            if len(inside) > 1:
                inside = list(filter(preferred, inside)) or inside
        if len(inside) > 1 and _are_copies(inside):
            del inside[1:]
        return [file.path for file in inside]

    def identify(self, names: Collection[Name]) -> tuple[dict[Name, Painting], dict[Name, str]]:
        """The painting behind each name that has exactly one, and what is wrong with each other name."""
        spellings: dict[Path, list[Name]] = defaultdict(list)
        problems: dict[Name, str] = {}
        for name in names:
            paths = self.candidates(name)
            if len(paths) == 1:
                spellings[paths[0]].append(name)
            elif paths:
                problems[name] = f"Both {paths[0]} and {paths[1]} fit the name. Add its sub-folder or extension."
            else:
                problems[name] = f"No image is named {name.id!r}. Add it, or give its folder with --images."

        for path, group in spellings.items():
            if len({match_key(name.style) for name in group if name.style}) > 1:
                for name in [name for name in group if match_key(name.style) != match_key(path.parent.name)]:
                    group.remove(name)
                    problems[name] = f"{path} fits paintings of several styles. Put it in its style's sub-folder."

        chosen = _distinct_names({path: group for path, group in spellings.items() if group})
        return {name: Painting(chosen[path], path) for path in chosen for name in spellings[path]}, problems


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


def _end_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """A name may give fewer folders than lead to its file, or more: a path from above the image folder."""
    return all(one == other for one, other in zip(reversed(first), reversed(second), strict=False))


def _are_copies(files: Sequence[_File]) -> bool:
    """Whether the files are one painting, unpacked more than once."""
    try:
        return len({file.path.stat().st_size for file in files}) == 1 and all(
            file.path.read_bytes() == files[0].path.read_bytes() for file in files[1:]
        )
    except OSError:
        return False


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
