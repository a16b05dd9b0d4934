"""Whatever writes captions: a speaker, a transformers pipeline, a function, or a file that was written elsewhere."""

import reprlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image
from transformers import Pipeline

from artemis_hf.captioning import Caption, Speaker
from artemis_hf.captioning.loading import check_source
from artemis_hf.errors import InputError
from artemis_hf.evaluation.protocols import Item, Key

CaptionFunction = Callable[[list[Image.Image], list[str]], Sequence[str | Caption]]
System = str | Path | Speaker | Pipeline | CaptionFunction

_FILE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")


@dataclass
class Entry:
    """A row of the table: a system's captions. `unfinished` is None if the system does not say which were cut off."""

    name: str
    model: str
    captions: dict[Key, str]
    unfinished: set[Key] | None = None
    grounded: bool = True
    built_on: Sequence[str] = ()

    def of(self, items: Sequence[Item]) -> list[str]:
        """The captions of the items, or none unless it has them all."""
        return [self.captions[item.key] for item in items] if all(item.key in self.captions for item in items) else []

    def count_unfinished(self, items: Sequence[Item]) -> int | None:
        return None if self.unfinished is None else sum(item.key in self.unfinished for item in items)


def name_systems(given: Any) -> tuple[dict[str, System], dict[str, list[str]]]:
    """Each system by its name, and for each name that was given to several, the names of those seeds."""
    pairs = _named(given)
    paths = {_parts(system) for name, system in pairs if name is None}
    depth = next(n for n in count(1) if len({path[-n:] for path in paths}) == len(paths))
    systems, seeds = {}, defaultdict(list)
    names = [name or "/".join(_parts(system)[-depth:]) for name, system in pairs]
    for place, (name, (given_name, system)) in enumerate(zip(names, pairs, strict=True)):
        row = name if names.count(name) == 1 else f"{name} #{names[:place].count(name) + 1}"
        systems[row] = system
        if given_name and row != name:
            seeds[name].append(row)
    return systems, dict(seeds)


def is_file(system: System) -> bool:
    if not isinstance(system, str | Path) or Path(system).is_dir():
        return False
    return Path(system).is_file() or Path(system).suffix.lower() in _FILE_SUFFIXES


def _named(given: Any) -> list[tuple[str | None, Any]]:
    """Each system with the name that the user gave it, if any. One that is given twice is listed once."""
    pairs: list[tuple[str | None, Any]] = []
    if isinstance(given, Mapping):
        for name, value in given.items():
            pairs += [(str(name), system) for system in _listed(value)]
    else:
        pairs += map(_split_name, _listed(given))
    if not pairs:
        raise InputError("No model was given. Name a speaker's folder or a file of captions.")
    distinct = {}
    for own_name, system in pairs:
        _check(system)
        distinct[own_name, _parts(system) if _is_path(system) else id(system)] = own_name, system
    return list(distinct.values())


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _is_path(system: Any) -> bool:
    return isinstance(system, str | Path)


def _split_name(system: Any) -> tuple[str | None, Any]:
    """`NAME=SOURCE`, unless there is a file of that very name."""
    if not isinstance(system, str) or "=" not in system or Path(system).exists():
        return None, system
    name, _, source = system.partition("=")
    return name or None, source


def _check(system: Any) -> None:
    if not (_is_path(system) or isinstance(system, Speaker) or callable(system)):
        raise InputError(
            f"Cannot evaluate {reprlib.repr(system)}. Give a folder, a file of captions, a Speaker, a pipeline, "
            "or a function from images and emotions to captions."
        )
    if isinstance(system, Pipeline) and system.task != "image-text-to-text":
        raise InputError(f"A {system.task} pipeline writes no captions. Give an image-text-to-text one, or a function.")
    if _is_path(system) and not is_file(system):
        check_source(system)


def _parts(system: Any) -> tuple[str, ...]:
    """A path's parts, of which the last few that tell it from the others become its name."""
    if isinstance(system, Speaker | Pipeline):
        system = (system.source if isinstance(system, Speaker) else system.model.name_or_path) or "speaker"
    if not _is_path(system):
        return (getattr(system, "__name__", type(system).__name__).strip("<>"),)
    return Path(system).resolve().parts if Path(system).exists() else (str(system),)
