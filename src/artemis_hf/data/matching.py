"""The one rule for which id, path or name means which image."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from artemis_hf.data.names import Name, ascii_keys, match_key
from artemis_hf.languages import has_other_script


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
        return Name("", self.file).without_extension().painting


@dataclass
class Matches:
    found: dict[Name, str] = field(default_factory=dict)
    problems: dict[Name, str] = field(default_factory=dict)
    """Why each other name has no one target."""
    loose: list[Name] = field(default_factory=list)
    """The names that were found by their ASCII letters and digits alone."""

    @property
    def notes(self) -> list[str]:
        return [
            f"Names matched by their ASCII letters and digits alone: {len(self.loose):,}, "
            f"such as {name.id!r} to {self.found[name]!r}."
            for name in self.loose[:1]
        ]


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

    A name fits whatever its case, Unicode form, extension and leading folders. Failing that, it fits by its ASCII
    letters and digits alone, if only one entry does and no other name means that entry.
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
                matches.problems[name] = f"Both {first} and {second} fit the name. Add its sub-folder or extension."
            else:
                matches.problems[name] = self._missing(name)

        for entry, group in loose.items():
            rivals = {match_key(_split(name.without_extension().id)[1]) for name in group}
            if entry in claims or len(rivals) > 1:
                problem = f"The nearest is {entry.target}, which another name fits too."
                matches.problems |= {name: f"{self._missing(name)} {problem}" for name in group}
            else:
                claims[entry] = group
                matches.loose += group
        for entry, group in claims.items():
            parents = {name: _split(name.id)[0][-1:] for name in group}
            contested = len(set(parents.values()) - {()}) > 1
            for name, parent in parents.items():
                if contested and parent not in ((), entry.folders[-1:]):
                    matches.problems[name] = f"{entry.target} fits paintings of several styles. Give it its sub-folder."
                else:
                    matches.found[name] = entry.target
        matches.loose = sorted(name for name in matches.loose if name in matches.found)
        return matches

    def _missing(self, name: Name) -> str:
        return f"No image is named {name.id!r}."

    @cached_property
    def _exact(self) -> Index:
        return Index(self._entries, lambda stem: [match_key(stem)], str)

    @cached_property
    def _loose(self) -> Index:
        return Index(self._entries, ascii_keys, _loose_folder)

    def _find(self, name: Name, index: Index) -> list[Entry]:
        folders, file = _split(name.id)
        stems = dict.fromkeys([file, Name("", file).without_extension().painting])
        found = (index.find(place, stem) for place in self._places(name, folders) for stem in stems)
        return next(filter(None, found), [])

    def _places(self, name: Name, folders: tuple[str, ...]) -> Iterable[tuple[str, ...]]:
        """Where to look. Beside a path, a style need not be one of its folders."""
        return (folders, folders[1:]) if name.style and "/" in name.painting else (folders,)

    def _find_loosely(self, name: Name) -> list[Entry]:
        """Not between two names in other scripts, nor between numbers: what is dropped is what tells those apart."""
        stem = _split(name.without_extension().id)[1]
        if not any(character.isalpha() for key in ascii_keys(stem) for character in key):
            return []
        entries = [
            entry
            for entry in self._find(name, self._loose)
            if not (has_other_script(stem) and has_other_script(entry.stem))
        ]
        return self._narrow(name, entries) if len({match_key(entry.stem) for entry in entries}) == 1 else entries

    def _narrow(self, name: Name, entries: list[Entry]) -> list[Entry]:
        folders, file = _split(name.id)
        stem = Name("", file).without_extension().painting
        preferences: tuple[Callable[[Entry], bool], ...] = (
            lambda entry: match_key(entry.file) == match_key(file),
            lambda entry: entry.root == entries[0].root,
            lambda entry: entry.folders[0 if entry.root is None else 1 :] == folders,
            lambda entry: unicodedata.normalize("NFC", entry.stem) == stem,
            lambda entry: not entry.file.lower().endswith((".heic", ".heif")),  # beside its converted copy
        )
        for preferred in preferences:
            if len(entries) > 1:
                entries = list(filter(preferred, entries)) or entries
        return entries


def _split(path: str) -> tuple[tuple[str, ...], str]:
    *folders, file = [part for part in path.split("/") if part not in ("", ".")] or [""]
    return tuple(map(match_key, folders)), file


def _loose_folder(folder: str) -> str:
    return folder if has_other_script(folder) else max(sorted(ascii_keys(folder)), key=len, default=folder)
