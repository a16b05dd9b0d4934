"""Rows of unequal length, such as sentences, in two flat arrays, so that NumPy can work on all of them at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, pairwise
from typing import TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Ragged:
    values: np.ndarray
    offsets: np.ndarray
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: Sequence[int] | np.ndarray) -> Ragged:
        offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def of_ranges(cls, starts: np.ndarray, lengths: np.ndarray) -> Ragged:
        """Row `i` counts up from `starts[i]`."""
        ranges = cls.from_lengths(np.arange(lengths.sum()), lengths)
        ranges.values[:] += np.repeat(starts - ranges.offsets[:-1], lengths)
        return ranges

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """The row that each value belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, rows: np.ndarray) -> Ragged:
        positions = Ragged.of_ranges(self.offsets[rows], self.lengths[rows])
        return Ragged(self.values[positions.values], positions.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1


def number(keys: Iterable[Key]) -> tuple[list[Key], np.ndarray]:
    """The distinct keys in order of first appearance, and each key's index among them."""
    index: defaultdict[Key, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(index.__getitem__, keys), dtype=np.int64)
    return list(index), numbers


def find_sorted(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted value in sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    index = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[index] == wanted, index, -1)


def group(keys: np.ndarray) -> tuple[np.ndarray, Ragged]:
    """The distinct keys in order, and the positions of each."""
    ordered, positions = sort_with_labels(keys.astype(np.int64), np.arange(len(keys)))
    starts = np.flatnonzero(changes(ordered))
    return ordered[starts], Ragged(positions, np.append(starts, len(keys)))


def sort_with_labels(keys: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two arrays of non-negative 64-bit integers, sorted by key and then label. Both arguments may be overwritten."""
    bits = int(labels.max(initial=0)).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits >= 64:
        order = np.lexsort((labels, keys))
        return keys[order], labels[order]
    # A plain sort is several times faster than argsort, so the label rides along in the low bits.
    keys <<= bits
    keys |= labels
    keys.sort()
    np.bitwise_and(keys, (1 << bits) - 1, out=labels)
    keys >>= bits
    return keys, labels


def changes(values: np.ndarray) -> np.ndarray:
    """True at the first value, and at each that differs from the one before."""
    changed = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


@dataclass(frozen=True, eq=False)
class Encoded:
    vocabulary: list[str]
    words: Ragged
    """Each sentence as indices into `vocabulary`."""

    @classmethod
    def of(cls, sentences: Iterable[list[str]]) -> Encoded:
        """Numbers the words of a stream of sentences, without holding them all as strings."""
        lengths: list[int] = []

        def measured(words: list[str]) -> list[str]:
            lengths.append(len(words))
            return words

        vocabulary, ids = number(chain.from_iterable(map(measured, sentences)))
        return cls(vocabulary, Ragged.from_lengths(ids.astype(np.int32), lengths))

    def rewrite(self, split: Callable[[str], list[str]]) -> Encoded:
        """Replaces every word by the words, if any, that `split` makes of it."""
        parts = Encoded.of(map(split, self.vocabulary))
        pieces = parts.words.take(self.words.values)
        return Encoded(parts.vocabulary, Ragged(pieces.values, pieces.offsets[self.words.offsets]))

    def texts(self) -> Iterator[str]:
        """Each sentence's words joined by single spaces."""
        words = np.array(self.vocabulary, dtype=object)[self.words.values].tolist()
        return (" ".join(words[start:end]) for start, end in pairwise(self.words.offsets.tolist()))

    def spelled(self) -> list[str]:
        """Each sentence as a string with one character per word, which is what RapidFuzz compares fastest."""
        text = self.words.values.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
        return [text[start:end] for start, end in pairwise(self.words.offsets.tolist())]
