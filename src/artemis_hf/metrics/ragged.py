"""Rows of unequal length in two flat arrays, so that NumPy can work on all of them at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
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
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """The row that each value belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def positions(self, rows: np.ndarray) -> Ragged:
        """Where the values of the given rows are."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        ends = np.cumsum(lengths)
        return Ragged(np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum()), np.append(0, ends))

    def take(self, rows: np.ndarray) -> Ragged:
        positions = self.positions(rows)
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
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits < 64:
        # A plain sort is several times faster than argsort, so the position rides along in the low bits.
        packed = np.sort(keys << bits | np.arange(len(keys)))
        order, ordered = packed & ((1 << bits) - 1), packed >> bits
    else:
        order = np.argsort(keys)
        ordered = keys[order]
    first = np.ones(len(keys) + 1, dtype=bool)
    first[1:-1] = ordered[1:] != ordered[:-1]
    offsets = np.flatnonzero(first)
    return ordered[offsets[:-1]], Ragged(order, offsets)
