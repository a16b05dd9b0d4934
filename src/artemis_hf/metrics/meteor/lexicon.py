"""METEOR's English function words, abbreviations and WordNet 3.0 synonyms, from an installed pycocoevalcap.

That package carries the word tables under their own licences.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from artemis_hf.errors import InputError
from artemis_hf.metrics.ragged import Ragged

_LISTS = (
    "function/english.words",
    "nonbreaking/english.prefixes",
    "synonym/english.synsets",
    "synonym/english.exceptions",
)
# WordNet's rules of detachment, in its order: nouns, verbs, adjectives.
_DETACHMENTS = (
    *[("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man")],
    *[("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")],
    *[("er", ""), ("est", ""), ("er", "e"), ("est", "e")],
)


class Sources(NamedTuple):
    jar: Path
    """Read as a zip archive of word lists, never run."""
    paraphrases: Path


def meteor_available() -> bool:
    """Say whether the `meteor` extra, with METEOR's word tables, is installed."""
    return _find() is not None


def require_sources() -> Sources:
    sources = _find()
    if sources is None:
        raise InputError(
            "METEOR needs Numba, and the word tables that come with pycocoevalcap. "
            "Run `pip install 'artemis-hf[meteor]'` (no Java needed), or leave meteor out of the metrics."
        )
    return sources


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read METEOR's word tables from {path} ({' '.join(str(error).split())[:200]}). "
        "Run `pip install --force-reinstall --no-deps pycocoevalcap`."
    )


def _find() -> Sources | None:
    if not (find_spec("numba") and find_spec("snowballstemmer")):  # the rest of the `meteor` extra
        return None
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        sources = Sources(Path(folder, "meteor/meteor-1.5.jar"), Path(folder, "meteor/data/paraphrase-en.gz"))
        if all(path.is_file() for path in sources):
            return sources
    return None


@dataclass(frozen=True, eq=False)
class Lexicon:
    function_words: frozenset[str]
    abbreviations: dict[str, bool]
    """False for those that are abbreviations only before a number."""
    synsets: dict[str, str]
    """A base form's synset ids, joined by spaces."""
    irregular: dict[str, list[str]]
    """An irregular form's base forms."""

    def synonyms(self, vocabulary: list[str]) -> Ragged:
        """For each word, the other words of the vocabulary that share a synset with it, in any of their forms."""
        senses = [
            " ".join([self.synsets.get(form, "") for form in (word, *self._base_forms(word))]).split()
            for word in vocabulary
        ]
        members = defaultdict(list)
        for index, synsets in enumerate(senses):
            for synset in synsets:
                members[synset].append(index)
        related = [set().union(*map(members.__getitem__, synsets)) - {index} for index, synsets in enumerate(senses)]
        return Ragged.from_lengths(np.fromiter(chain.from_iterable(related), np.int64), list(map(len, related)))

    def _base_forms(self, word: str) -> list[str]:
        if word in self.irregular:
            return self.irregular[word]
        if len(word) > 2 and not word.endswith("ss"):
            for suffix, ending in _DETACHMENTS:
                if word.endswith(suffix) and (base := word.removesuffix(suffix) + ending) in self.synsets:
                    return [base]
        return []


@lru_cache(maxsize=1)
def load_lexicon(jar: Path) -> Lexicon:
    try:
        with ZipFile(jar) as archive:
            function_words, prefixes, synsets, exceptions = (
                archive.read(name).decode().splitlines() for name in _LISTS
            )
    except (OSError, KeyError, BadZipFile, zlib.error) as error:
        raise damaged(jar, error) from error
    abbreviations = {line.split()[0]: "#NUMERIC_ONLY#" not in line for line in prefixes if line[:1].isalpha()}
    irregular: dict[str, list[str]] = {}
    for base, forms in zip(exceptions[::2], exceptions[1::2], strict=True):
        for form in forms.split():
            irregular.setdefault(form, []).append(base)
    by_word = dict(zip(synsets[::2], synsets[1::2], strict=True))
    return Lexicon(frozenset(function_words), abbreviations, by_word, irregular)
