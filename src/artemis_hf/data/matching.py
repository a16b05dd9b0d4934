"""The one rule for which id, path, address or name means which image.

Names are looked up in a listing and never joined to a path, so none can reach outside the folders.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from artemis_hf.data.images import find_images
from artemis_hf.data.names import URL, Name, ascii_keys, match_key, readable
from artemis_hf.errors import InputError
from artemis_hf.languages import has_other_script

_DEEPEST = 100
_UPLOAD = re.compile(r"/upload/(?:\d+/)?([0-9a-f]{8})-(.+)")  # Label Studio's prefix, and the file's own name
_NUMBER = re.compile(r"([0-9]+)|.*[_-](0[0-9]{7,})")  # alone, or padded as in COCO_val2014_000000004200


class Entry(NamedTuple):
    """Something that can be named: a file, or an id."""

    target: str
    folders: tuple[str, ...]
    """The match keys of the folders that lead to it."""
    file: str
    root: int | None = None
    """For a file: which of the image folders it is in. The first of `folders` is then that folder's own name."""

    @property
    def stem(self) -> str:
        return _stem(self.file)


@dataclass
class Matches:
    found: dict[Name, str] = field(default_factory=dict)
    problems: dict[Name, str] = field(default_factory=dict)
    """Why each other name has no one target."""
    loose: list[Name] = field(default_factory=list)
    """The names that were found by their number, or by their ASCII letters and digits alone."""
    notes: list[str] = field(default_factory=list)


class Index:
    """Entries by their stem and every tail of their folders, so that a look-up costs the same however many share it."""

    def __init__(
        self, entries: Iterable[Entry], keys: Callable[[str], Iterable[str]], folder: Callable[[str], str]
    ) -> None:
        self._keys, self._folder = keys, folder
        self._tails: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        self._wholes: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in entries:
            folders = tuple(map(folder, entry.folders))
            for key in keys(entry.stem):
                self._wholes[*folders, key].append(entry)
                for start in range(len(folders) + 1):
                    self._tails[*folders[start:], key].append(entry)

    def find(self, folders: Sequence[str], stem: str) -> list[Entry]:
        """A name may give fewer folders than lead to its entry, or more: a path from further up."""
        paths = [(*map(self._folder, folders), key) for key in sorted(self._keys(stem))]
        for start in range(len(folders) + 1):
            table = self._wholes if start else self._tails
            if found := [entry for path in paths for entry in table.get(path[start:], ())]:
                return list(dict.fromkeys(found))
        return []


class Matcher:
    """Finds what names mean among known ids or paths.

    A name fits whatever its case, Unicode form, extension and leading folders. Failing that, it fits by its number or
    by its ASCII letters and digits alone, if only one entry does and no other name means that entry.
    """

    def __init__(self, known: Iterable[str]) -> None:
        self._entries = [Entry(target, *_split(Name.of("", target).id)) for target in dict.fromkeys(known)]

    def match(self, names: Iterable[Name]) -> Matches:
        matches = Matches()
        claims: dict[Entry, list[Name]] = defaultdict(list)
        loose: dict[Entry, list[Name]] = defaultdict(list)
        for name in dict.fromkeys(names):
            exact = self._narrow(name, self._find(name, self._exact))
            entries = exact or self._find_loosely(name)
            if len(entries) == 1:
                (claims if exact else loose)[entries[0]].append(name)
            elif entries:
                first, second = (entry.target for entry in entries[:2])
                matches.problems[name] = f"Both {first} and {second} fit the name. Add its folder or extension."
            else:
                matches.problems[name] = self._missing(name)

        for entry, group in loose.items():
            rivals = {match_key(_stem(_split(name.id)[1])) for name in group}
            if entry in claims or len(rivals) > 1:
                problem = f"The nearest is {entry.target}, which another name fits too."
                matches.problems |= {name: f"{self._missing(name)} {problem}" for name in group}
            else:
                claims[entry] = group
                matches.loose += group
        for entry, group in claims.items():
            lost = self._contested(entry, group) if len(group) > 1 else {}
            matches.problems |= lost
            matches.found |= {name: entry.target for name in group if name not in lost}
        matches.loose = sorted(name for name in matches.loose if name in matches.found)
        if matches.loose:
            first_name = matches.loose[0]
            matches.notes.append(
                f"Names matched by their number, or their ASCII letters and digits alone: {len(matches.loose):,}, "
                f"such as {first_name.id!r} to {matches.found[first_name]!r}."
            )
        return matches

    def _missing(self, name: Name) -> str:
        return f"No image is named {name.id!r}."

    def _contested(self, entry: Entry, names: list[Name]) -> dict[Name, str]:
        """Names with different folders or extensions mean different pictures, so only the entry's own can stand."""
        parents, extensions = {}, {}
        for name in names:
            folders, file = _split(name.id)
            upload = _UPLOAD.search(name.painting)
            parents[name], extensions[name] = (upload[1],) if upload else folders[-1:], _extension(file)
        lost: dict[Name, str] = {}
        if len(set(filter(None, extensions.values()))) > 1:
            problem = f"{entry.target} fits names with several extensions. Add the picture that is missing."
            lost |= {name: problem for name in names if extensions[name] not in ("", _extension(entry.file))}
        if len(set(filter(None, parents.values()))) > 1:
            problem = f"{entry.target} fits paintings of several styles or folders. Give it its sub-folder."
            lost |= {name: problem for name in names if parents[name] not in ((), entry.folders[-1:])}
        return lost

    @cached_property
    def _exact(self) -> Index:
        return Index(self._entries, lambda stem: [match_key(stem)], str)

    @cached_property
    def _by_number(self) -> Index:
        return Index(self._entries, _number_keys, str)

    @cached_property
    def _by_letters(self) -> Index:
        return Index(self._entries, ascii_keys, _loose_folder)

    def _find(self, name: Name, index: Index) -> list[Entry]:
        for folders, file in self._readings(name):
            # `a.jpg` is a file, and also the stem of `a.jpg.png`.
            if found := [entry for stem in dict.fromkeys([file, _stem(file)]) for entry in index.find(folders, stem)]:
                return list(dict.fromkeys(found))
        return []

    def _readings(self, name: Name) -> Iterator[tuple[tuple[str, ...], str]]:
        """The folders and the file that a name may stand for, the most exact first."""
        folders, file = _split(name.id)
        yield folders, file
        if URL.match(name.painting):  # a server's folders need not be ours
            yield from ((folders[start:], file) for start in range(1, len(folders) + 1))
            if upload := _UPLOAD.search(name.painting):
                yield (), unquote(upload[2])
        elif name.style and "/" in name.painting:  # beside a path, a style need not be one of its folders
            yield folders[1:], file

    def _find_loosely(self, name: Name) -> list[Entry]:
        """Not by letters between two names in other scripts, nor two numbers: what is dropped tells those apart."""
        *_, (_, file) = self._readings(name)
        stem = _stem(file)
        entries = self._find(name, self._by_number) if _number_keys(stem) else []
        entries = [entry for entry in entries if stem.isdigit() or entry.stem.isdigit()]
        if not entries and any(character.isalpha() for key in ascii_keys(stem) for character in key):
            found = self._find(name, self._by_letters)
            entries = [entry for entry in found if not (has_other_script(stem) and has_other_script(entry.stem))]
        return self._narrow(name, entries) if len({match_key(entry.stem) for entry in entries}) == 1 else entries

    def _narrow(self, name: Name, entries: list[Entry]) -> list[Entry]:
        if len(entries) < 2:
            return entries
        folders, file = _split(name.id)
        stem = _stem(file)
        preferences: tuple[Callable[[Entry], bool], ...] = (
            lambda entry: match_key(entry.file) == match_key(file),
            lambda entry: self._below(entry, name.folder) == folders,
            # A style and a title are one painting in any of the roots, whereas `0001.png` is any picture.
            lambda entry: not name.style or entry.root == entries[0].root,
            lambda entry: self._below(entry, name.folder) is not None,
            lambda entry: entry.folders[0 if entry.root is None else 1 :] == folders,
            lambda entry: _nfc(entry.stem) == stem or match_key(entry.stem) != match_key(stem),
            lambda entry: _extension(entry.file) not in (".heic", ".heif"),  # beside its converted copy
        )
        for preferred in preferences:
            entries = list(filter(preferred, entries)) or entries
        return entries

    def _below(self, entry: Entry, folder: str) -> tuple[str, ...] | None:
        """The folders that lead to an entry from a table's folder, if it is a file in there."""
        return None


class Painting(NamedTuple):
    name: Name
    """The one spelling that stands for all that lead to `path`."""
    path: Path


class ImageCatalog(Matcher):
    """The images under some folders. Of several with one name, a table means the one in its own folder."""

    def __init__(self, roots: Sequence[Path]) -> None:
        if not roots:
            raise InputError("No image folder was given. Give one with --images.")
        self._roots, self._entries = [(root, root.resolve()) for root in roots], []
        for index, (root, real) in enumerate(self._roots):
            if not root.is_dir():
                raise InputError(f"{root} is not a folder. Give --images the unpacked folder of the paintings.")
            top, depth = match_key(real.name), len(root.parts)
            for path in find_images([root]):
                self._entries.append(Entry(str(path), (top, *map(match_key, path.parts[depth:-1])), path.name, index))

    def match(self, names: Iterable[Name]) -> Matches:
        matches = super().match(names)
        doubled = {
            target
            for name, target in matches.found.items()
            if name.style and len(self._roots) > 1 and len({each.root for each in self._find(name, self._exact)}) > 1
        }
        if doubled:
            matches.notes.append(
                f"Paintings that several --images folders have: {len(doubled):,}. One is taken, such as {min(doubled)}."
            )
        return matches

    def identify(self, matches: Matches) -> dict[Name, Painting]:
        """The painting behind each name that was found. Its id does not depend on the order of the rows."""
        entries = {entry.target: entry for entry in self._entries}
        spellings: dict[Entry, list[Name]] = defaultdict(list)
        for name, target in matches.found.items():
            spellings[entries[target]].append(name)
        typed = {entry: self._best_spelling(entry, names) for entry, names in spellings.items()}
        chosen = {entry: _short(name, entry) for entry, name in typed.items()}

        # Pictures that would share an id get their extension, and then as many folders as tell them apart.
        for entry in _sharing({entry: _stem(name.id) for entry, name in chosen.items()}):
            chosen[entry] = typed[entry]
        for depth in range(2, _DEEPEST):
            if not (clashing := _sharing({entry: name.id for entry, name in chosen.items()})):
                break
            for entry in clashing:
                chosen[entry] = Name.of(typed[entry].style, readable("/".join(self._real(entry).parts[-depth:])))
        return {name: Painting(chosen[entry], Path(entry.target)) for entry in chosen for name in spellings[entry]}

    def _best_spelling(self, entry: Entry, names: list[Name]) -> Name:
        if not (plain := [name for name in names if not URL.match(name.painting)]):
            inside = Path(entry.target).relative_to(self._roots[entry.root or 0][0])
            return Name.of(min(names).style, readable(inside.as_posix()))
        if len(plain) == 1:
            return plain[0]
        stem, style = _nfc(entry.stem), _nfc(Path(entry.target).parent.name)
        return min(
            plain, key=lambda name: (not name.style, name.style != style, _short(name, entry).painting != stem, name)
        )

    def _real(self, entry: Entry) -> Path:
        root, real = self._roots[entry.root or 0]
        return real / Path(entry.target).relative_to(root)

    def _below(self, entry: Entry, folder: str) -> tuple[str, ...] | None:
        with suppress(ValueError):
            return tuple(map(match_key, self._real(entry).parent.relative_to(folder).parts))
        return None

    def _missing(self, name: Name) -> str:
        return f"No image is named {name.id!r}. Add it, or give its folder with --images."

    def _contested(self, entry: Entry, names: list[Name]) -> dict[Name, str]:
        """A table among the pictures that lacks one does not get that of the table in the next folder."""
        lost = super()._contested(entry, names)
        homes = {name.folder for name in names if not name.style and self._below(entry, name.folder) is not None}
        for name in names if homes else ():
            says_where = {match_key(Path(home).name) for home in homes}.intersection(_split(name.id)[0])
            if not (name.style or name.folder in homes or says_where) and Path(name.folder) in self._picture_folders:
                lost[name] = f"{name.folder} has no image {name.id!r}, and {entry.target} is another table's. Add it."
        return lost

    @cached_property
    def _picture_folders(self) -> set[Path]:
        """Those that hold pictures at any depth, up to the roots."""
        samples = {entry.target[: -len(entry.file)]: entry for entry in self._entries}.values()
        return {folder for entry in samples for folder in self._real(entry).parents[: len(entry.folders)]}

    def _find(self, name: Name, index: Index) -> list[Entry]:
        found = super()._find(name, index)
        if found or not name.style or "/" in name.painting:
            return found
        # A table with styles beside a flat folder.
        tops = dict.fromkeys(match_key(real.name) for _, real in self._roots)
        flat = (entry for top in tops for entry in Matcher._find(self, Name(top, name.painting), index))
        return [entry for entry in flat if len(entry.folders) == 1]

    def _narrow(self, name: Name, entries: list[Entry]) -> list[Entry]:
        entries = super()._narrow(name, entries)
        return entries[:1] if len(entries) > 1 and _are_copies([Path(entry.target) for entry in entries]) else entries


def _sharing(ids: dict[Entry, str]) -> list[Entry]:
    counts = Counter(ids.values())
    return [entry for entry, id_ in ids.items() if counts[id_] > 1]


def _split(path: str) -> tuple[tuple[str, ...], str]:
    path = unquote(path) if URL.search(path) else path
    *folders, file = [part for part in path.split("/") if part not in ("", ".")] or [""]
    return tuple(map(match_key, folders)), file


def _stem(file: str) -> str:
    return Name("", file).without_extension().painting


def _extension(file: str) -> str:
    return file[len(_stem(file)) :].lower()


def _short(name: Name, entry: Entry) -> Name:
    is_stem = match_key(name.painting.rpartition("/")[2]) == match_key(entry.stem)
    return name if is_stem else name.without_extension()


def _number_keys(stem: str) -> list[str]:
    number = _NUMBER.fullmatch(stem)
    return [(number[1] or number[2]).lstrip("0")] if number else []


def _loose_folder(folder: str) -> str:
    return folder if has_other_script(folder) else max(sorted(ascii_keys(folder)), key=len, default=folder)


def _are_copies(files: Sequence[Path]) -> bool:
    """Whether the files are one painting, unpacked more than once."""
    with suppress(OSError):
        same_size = len({file.stat().st_size for file in files}) == 1
        return same_size and all(file.read_bytes() == files[0].read_bytes() for file in files[1:])
    return False


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
