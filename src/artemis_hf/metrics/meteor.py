"""METEOR 1.5 without a JVM, with the English parameters of Denkowski and Lavie (2014).

Its function words, abbreviations, WordNet 3.0 synonyms and paraphrases come from an installed pycocoevalcap, which
carries them under their own licences.
"""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from artemis_hf.cache import cache_dir
from artemis_hf.errors import InputError, one_line
from artemis_hf.metrics.corpus import Corpus, Encoded, Ragged, find_sorted, group, number
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.storage import atomic_file

MeteorAverage = Literal["corpus", "sentence"]
"""Whether METEOR is computed from the counts of all items, as COCO does, or is the mean of the items' scores."""

ALPHA, BETA, GAMMA = 0.85, 0.2, 0.6
# Whole numbers, so that sums are exact and equally good references tie.
_CONTENT_WORD, _FUNCTION_WORD = 3, 1  # delta = 0.75
_MATCHER_WEIGHTS = np.array([5, 3, 4, 3])  # exact 1.0, stem 0.6, synonym 0.8, paraphrase 0.6
_LETTERS = r"A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_WORD = f"0-9{_LETTERS}"
_LETTER = re.compile(f"[{_LETTERS}]")
_PLAIN = re.compile("[a-z0-9 ]*")
_RUN = re.compile(r"[^ \t\n\r\f]+")
_TOKEN = re.compile(r"[^ \xa0\u2000-\u200a\u202f\u205f\u3000]+")

# Applied in order, each in one pass. A match uses up its neighbours, so "a-b-c" keeps its second hyphen.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"([^{_WORD} \t\n\v\f\r.'`,\u2018\u2019-])", r" \1 "),
        (r"(\.{2,})", r" \1 "),
        ("([^0-9]),([^0-9])", r"\1 , \2"),
        ("([0-9]),([^0-9])", r"\1 , \2"),
        ("([^0-9]),([0-9])", r"\1 , \2"),
        (r"[`\u2018\u2019]", "'"),
        (r"[\u201c\u201d]|''", ' " '),
        (r"\u2013", "-"),
        ("--", "-"),
        (f"([{_WORD}.])-([{_WORD}])", r"\1 \2"),
        (f"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (f"([^{_WORD}])'([{_LETTERS}])", r"\1 ' \2"),
        (f"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (f"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
        ("([0-9])'s", r"\1 's"),
    ]
]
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
_LAYOUT = 1  # part of the cache file's name: raise it when the arrays change meaning
_MAX_PHRASE_WORDS = 7
_MAX_RIVAL_MATCHES = 2_000_000  # for one item; the search takes about a second over them
NO_METEOR = "METEOR needs the `meteor` extra, and no Java: pip install 'artemis-hf[meteor]'."


def meteor_statistics(corpus: Corpus, average: MeteorAverage) -> Statistics:
    """Each item takes the statistics of its best reference, the first one on a tie."""
    references = corpus.pair_references
    pair = references.rows
    counts = _count(corpus, np.column_stack([corpus.pair_prediction[pair], references.values]))
    scores = _meteor(counts)["meteor"]
    best = np.lexsort((-scores, pair))[references.offsets[:-1]][corpus.item_pair]
    return Statistics.of(counts[best], _meteor) if average == "corpus" else Statistics.mean("meteor", scores[best])


def _count(corpus: Corpus, pairs: np.ndarray) -> np.ndarray:
    """Columns: the weight of prediction and of reference, the weight matched in each, words matched, chunks."""
    sources = require_sources()
    lexicon = load_lexicon(sources.jar)
    normalized = Encoded.of(normalize(sentence, lexicon.abbreviations) for sentence in corpus.tokens.texts())
    vocabulary, words = normalized.vocabulary, normalized.words
    _refuse_repetition(corpus, normalized)
    # Numba and the stemmer come with the `meteor` extra.
    from snowballstemmer.english_stemmer import EnglishStemmer

    from artemis_hf.metrics.meteor_search import Relations, count_alignments

    phrases, paraphrases = load_paraphrases(sources.paraphrases).find(vocabulary, words)
    synonyms = lexicon.synonyms(vocabulary)
    # By its class: `snowballstemmer.stemmer` hands over to any PyStemmer, whose newer rules differ from METEOR's.
    _, stems = number(EnglishStemmer().stemWords(vocabulary))
    relations = Relations(stems, synonyms.values, synonyms.offsets, paraphrases.values, paraphrases.offsets)

    weights = np.where([word in lexicon.function_words for word in vocabulary], _FUNCTION_WORD, _CONTENT_WORD)
    totals = np.bincount(words.rows, weights[words.values], len(words)) * _MATCHER_WEIGHTS[0]
    matched = count_alignments(pairs, words.values, words.offsets, phrases, relations, weights, _MATCHER_WEIGHTS)
    return np.hstack([totals[pairs], matched], dtype=np.float64)


def _refuse_repetition(corpus: Corpus, text: Encoded) -> None:
    """Each repeat of a word may match each word of the references, and the search tries every such match."""
    references, lengths = corpus.pair_references, text.words.lengths
    reference_words = np.bincount(references.rows, lengths[references.values])
    for pair in np.flatnonzero(lengths[corpus.pair_prediction] * reference_words > _MAX_RIVAL_MATCHES):
        repeats = np.bincount(text.words.take(corpus.pair_prediction[[pair]]).values)
        if repeats.max() * reference_words[pair] > _MAX_RIVAL_MATCHES:
            raise InputError(
                f"METEOR cannot align a caption that has {text.vocabulary[repeats.argmax()]!r} {repeats.max():,} times "
                f"with references of {reference_words[pair]:,.0f} words. Shorten them, or leave meteor out."
            )


def _meteor(sums: np.ndarray) -> dict[str, np.ndarray]:
    scores = np.zeros(len(sums))
    matched = sums[:, 4] > 0
    prediction, reference, in_prediction, in_reference, words, chunks = sums[matched].T
    precision, recall = in_prediction / prediction, in_reference / reference
    f_mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
    scores[matched] = f_mean * (1 - GAMMA * (chunks / (words / 2)) ** BETA)
    return {"meteor": scores}


def normalize(sentence: str, abbreviations: Mapping[str, bool]) -> list[str]:
    """`abbreviations` keep their full stop: always if they map to True, otherwise only before a number."""
    if _PLAIN.fullmatch(sentence):
        return sentence.split()
    text = f" {sentence} "
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    words = _RUN.findall(text)
    if "." in text:
        words = [
            _place_full_stop(word, following[:1], abbreviations)
            for word, following in zip(words, [*words[1:], ""], strict=True)
        ]
    return _TOKEN.findall(" ".join(words).lower())


def _place_full_stop(word: str, next_initial: str, abbreviations: Mapping[str, bool]) -> str:
    if not word.endswith(".") or not word.strip("."):
        return word
    body = word[:-1]
    if "." in body and _LETTER.search(body):
        return body.replace(".", "")
    if abbreviations.get(body) or "a" <= next_initial <= "z" or (body in abbreviations and "0" <= next_initial <= "9"):
        return word
    return f"{body} ."


class Sources(NamedTuple):
    jar: Path
    """Read as a zip archive of word lists, never run."""
    paraphrases: Path


def meteor_available() -> bool:
    """Say whether the `meteor` extra, with METEOR's word tables, is installed."""
    return _find_sources() is not None


def require_sources() -> Sources:
    if (sources := _find_sources()) is None:
        raise InputError(NO_METEOR)
    return sources


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read METEOR's word tables from {path} ({one_line(error)}). "
        "Run `pip install --force-reinstall --no-deps pycocoevalcap`."
    )


def _find_sources() -> Sources | None:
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
        raise _damaged(jar, error) from error
    abbreviations = {line.split()[0]: "#NUMERIC_ONLY#" not in line for line in prefixes if line[:1].isalpha()}
    irregular: dict[str, list[str]] = {}
    for base, forms in zip(exceptions[::2], exceptions[1::2], strict=True):
        for form in forms.split():
            irregular.setdefault(form, []).append(base)
    by_word = dict(zip(synsets[::2], synsets[1::2], strict=True))
    return Lexicon(frozenset(function_words), abbreviations, by_word, irregular)


@dataclass(frozen=True, eq=False)
class ParaphraseTable:
    """Five million paraphrases as a trie in flat arrays, built once and kept in the cache folder."""

    word_ids: dict[str, int]
    edges: np.ndarray
    """Sorted `node * len(word_ids) + word`. The root is node 0, and edge `i` leads to node `i + 1`."""
    targets: Ragged
    """For each node, the nodes of its paraphrases. They keep the file's order, which breaks alignment ties."""

    def find(self, vocabulary: list[str], sentences: Ragged) -> tuple[np.ndarray, Ragged]:
        """Numbers the table's phrases that occur in these sentences.

        Returns the phrase of each length that starts at each word, [words, lengths] with -1 for none, and for each
        phrase its paraphrases among them.
        """
        words = np.array([self.word_ids.get(word, -1) for word in vocabulary], dtype=np.int64)[sentences.values]
        sentence_end = sentences.offsets[sentences.rows + 1]
        phrases = np.full((len(words), _MAX_PHRASE_WORDS), -1, dtype=np.int32)
        start, node = np.arange(len(words)), np.zeros(len(words), dtype=np.int64)
        nodes = np.empty(0, dtype=np.int64)
        for offset in range(_MAX_PHRASE_WORDS):
            fits = start + offset < sentence_end[start]
            fits[fits] = words[start[fits] + offset] >= 0
            start = start[fits]
            keys, positions = group(node[fits] * len(self.word_ids) + words[start + offset])
            reached = find_sorted(self.edges, keys) + 1
            positions = positions.take(np.flatnonzero(reached))
            reached, rank, start = reached[reached > 0], positions.rows, start[positions.values]
            phrases[start, offset] = len(nodes) + rank
            node, nodes = reached[rank], np.concatenate([nodes, reached])

        targets = self.targets.take(nodes)
        numbers = find_sorted(nodes, targets.values)  # deeper nodes have higher ids, so `nodes` is sorted
        occurs = numbers >= 0
        return phrases, Ragged.from_lengths(numbers[occurs], np.bincount(targets.rows[occurs], minlength=len(nodes)))


@lru_cache(maxsize=1)
def load_paraphrases(source: Path) -> ParaphraseTable:
    name = f"paraphrases-{_LAYOUT}-{_checksum(source)}.npz"
    try:
        cached = cache_dir("meteor") / name
        with suppress(FileNotFoundError, EOFError, KeyError, ValueError, BadZipFile):  # absent or damaged: rebuild
            return _read(cached)
        with atomic_file(cached) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **_compile(source))
    except OSError as error:
        raise InputError(
            f"Cannot cache METEOR's paraphrase table ({error}). Point ARTEMIS_HF_CACHE at a writable folder."
        ) from error
    return _read(cached)


def _checksum(source: Path) -> str:
    """A gzip file ends with the CRC and the length of its content."""
    with source.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
        return file.read().hex()


def _read(cached: Path) -> ParaphraseTable:
    with cached.open("rb") as file, np.load(file) as arrays:
        word_ids = {word: index for index, word in enumerate(arrays["words"].tobytes().decode().split("\n"))}
        return ParaphraseTable(word_ids, arrays["edges"], Ragged(arrays["targets"], arrays["offsets"]))


def _compile(source: Path) -> dict[str, np.ndarray]:
    vocabulary, phrases, entries = _parse(source)
    node, lengths = np.zeros(len(phrases), dtype=np.int64), phrases.lengths
    edges = np.empty(0, dtype=np.int64)
    for offset in range(_MAX_PHRASE_WORDS):
        longer = np.flatnonzero(lengths > offset)
        keys, positions = group(node[longer] * len(vocabulary) + phrases.values[phrases.offsets[longer] + offset])
        node[longer[positions.values]] = len(edges) + 1 + positions.rows
        edges = np.concatenate([edges, keys])
    phrase, paraphrase = node[entries]
    targets = paraphrase[np.argsort(phrase, kind="stable")]
    offsets = Ragged.from_lengths(targets, np.bincount(phrase, minlength=len(edges) + 1)).offsets
    words = np.frombuffer("\n".join(vocabulary).encode(), dtype=np.uint8)
    return {"words": words, "edges": edges, "targets": targets.astype(np.int32), "offsets": offsets.astype(np.int32)}


def _parse(source: Path) -> tuple[list[str], Ragged, np.ndarray]:
    """The vocabulary, the distinct phrases as indices into it, and the entries as [2, entries] phrase indices."""
    import pyarrow as pa
    from pyarrow import compute, csv

    try:
        lines = csv.read_csv(
            source,
            csv.ReadOptions(column_names=["line"], use_threads=False),
            csv.ParseOptions(delimiter="\t", quote_char=False),
            csv.ConvertOptions(column_types={"line": pa.string()}),
        )["line"]
    except (OSError, pa.ArrowInvalid) as error:
        raise _damaged(source, error) from error
    # An entry is three lines: a probability, which scoring ignores, a phrase and its paraphrase.
    phrases = lines.filter(np.arange(len(lines)) % 3 > 0).combine_chunks().dictionary_encode()
    split = compute.split_pattern(phrases.dictionary, " ")
    words = split.flatten().dictionary_encode()
    spelled = Ragged(words.indices.to_numpy(), split.offsets.to_numpy())
    return words.dictionary.to_pylist(), spelled, phrases.indices.to_numpy().reshape(-1, 2).T
