"""METEOR's five million paraphrases as a trie in flat arrays, built once and kept in the cache folder."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from artemis_hf.cache import cache_dir
from artemis_hf.errors import InputError
from artemis_hf.metrics.meteor.lexicon import damaged
from artemis_hf.metrics.ragged import Ragged, find_sorted, group
from artemis_hf.storage import atomic_file

_LAYOUT = 1  # part of the cache file's name: raise it when the arrays change meaning
_MAX_PHRASE_WORDS = 7


@dataclass(frozen=True, eq=False)
class ParaphraseTable:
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
    targets = Ragged.from_lengths(
        paraphrase[np.argsort(phrase, kind="stable")], np.bincount(phrase, minlength=len(edges) + 1)
    )
    return {
        "words": np.frombuffer("\n".join(vocabulary).encode(), dtype=np.uint8),
        "edges": edges,
        "targets": targets.values.astype(np.int32),
        "offsets": targets.offsets.astype(np.int32),
    }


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
        raise damaged(source, error) from error
    # An entry is three lines: a probability, which scoring ignores, a phrase and its paraphrase.
    phrases = lines.filter(np.arange(len(lines)) % 3 > 0).combine_chunks().dictionary_encode()
    split = compute.split_pattern(phrases.dictionary, " ")
    words = split.flatten().dictionary_encode()
    spelled = Ragged(words.indices.to_numpy(), split.offsets.to_numpy())
    return words.dictionary.to_pylist(), spelled, phrases.indices.to_numpy().reshape(-1, 2).T
