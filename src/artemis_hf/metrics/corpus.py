"""Captions as flat arrays of words, so that NumPy can work on all at once, and the n-grams that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

MAX_ORDER = 4
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of unequal length. Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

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


class Lines(NamedTuple):
    """The corpus laid out set by set: a set's references, then the predictions scored against it."""

    sentence: np.ndarray
    reference_set: np.ndarray
    pair: np.ndarray
    """-1 on a reference's line."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """Metrics score each distinct (prediction, reference set) pair once; `item_pair` spreads that over the items."""

    tokens: Encoded
    """The distinct captions. A sentence is an index into them."""
    sets: Ragged
    """Distinct reference sets, as sentences."""
    pair_prediction: np.ndarray
    pair_set: np.ndarray
    item_pair: np.ndarray

    @classmethod
    def build(
        cls, predictions: Sequence[str], references: Sequence[Sequence[str]], encode: Callable[[list[str]], Encoded]
    ) -> Corpus:
        sets, item_set = number(map(tuple, references))
        captions, numbers = number(chain(predictions, chain.from_iterable(sets)))
        item_prediction, members = np.split(numbers, [len(predictions)])
        pairs, item_pair = np.unique(item_set * len(captions) + item_prediction, return_inverse=True)
        pair_set, pair_prediction = np.divmod(pairs, len(captions))
        set_members = Ragged.from_lengths(members, list(map(len, sets)))
        return cls(encode(captions), set_members, pair_prediction, pair_set, item_pair)

    @cached_property
    def encoded(self) -> Encoded:
        """The words that COCO's BLEU and CIDEr see: they also split a token at a no-break space, as in "2 1/2"."""
        unbroken = any("\xa0" in token for token in self.tokens.vocabulary)
        return self.tokens.rewrite(str.split) if unbroken else self.tokens

    @cached_property
    def lines(self) -> Lines:
        reference_set = np.concatenate([self.sets.rows, self.pair_set])
        order = np.argsort(reference_set, kind="stable")
        sentence = np.concatenate([self.sets.values, self.pair_prediction])[order]
        return Lines(sentence, reference_set[order].astype(np.int32), np.maximum(order - len(self.sets.values), -1))

    @cached_property
    def pair_references(self) -> Ragged:
        """Each pair's references, as sentences."""
        return self.sets.take(self.pair_set)

    @cached_property
    def set_items(self) -> np.ndarray:
        """How many items use each reference set."""
        return np.bincount(self.pair_set[self.item_pair], minlength=len(self.sets))


@dataclass(frozen=True, eq=False)
class Ngrams:
    """The n-grams of one order. An *entry* is a distinct n-gram of one of the corpus's lines."""

    keys: np.ndarray
    """For each n-gram, sorted: `id of its first n - 1 words in the order below * vocabulary size + last word`."""
    document_frequency: np.ndarray
    """For each n-gram, the number of items whose references hold it."""
    ngram: np.ndarray
    line: np.ndarray
    count: np.ndarray
    """For each entry: which n-gram, on which line, and how often."""
    shared: np.ndarray
    """The entries of predictions that one of their references holds too."""
    held: Ragged
    """For each of `shared`, the entries of those references."""


def count_ngrams(corpus: Corpus) -> Iterator[Ngrams]:
    """Orders 1 to 4, with one sort of integers for each. Ids are exact, not hashes."""
    words = corpus.encoded.words.take(corpus.lines.sentence)
    line = np.repeat(np.arange(len(words), dtype=np.int32), words.lengths)
    following = np.append(words.values[1:], np.int32(-1))
    following[words.offsets[1:] - 1] = -1
    keys, end = words.values.astype(np.int64), np.arange(len(line))
    for order in range(1, MAX_ORDER + 1):
        keys, end = sort_with_labels(keys, end)
        new_ngram = changes(keys)
        ids = np.cumsum(new_ngram, dtype=np.int32) - 1
        yield _tabulate(corpus, keys[new_ngram], ids, line[end], new_ngram)
        if order < MAX_ORDER:
            word = following[end]
            fits = word >= 0
            keys, end = ids[fits].astype(np.int64), end[fits]
            keys *= len(corpus.encoded.vocabulary)
            keys += word[fits]
            end += 1


def _tabulate(corpus: Corpus, keys: np.ndarray, ngram: np.ndarray, line: np.ndarray, new_ngram: np.ndarray) -> Ngrams:
    """Occurrences come sorted by n-gram, then line: so within an n-gram by set, and within a set references first."""
    new_entry = new_ngram | changes(line)
    count = np.diff(np.flatnonzero(new_entry), append=len(line)).astype(np.int32)
    ngram, line = ngram[new_entry], line[new_entry]

    reference_set, predicted = corpus.lines.reference_set[line], (corpus.lines.pair >= 0)[line]
    new_set = new_ngram[new_entry] | changes(reference_set)
    first_held = np.flatnonzero(new_set & ~predicted)
    frequency = np.bincount(ngram[first_held], corpus.set_items[reference_set[first_held]], len(keys))

    # A run of predictions shares its n-gram exactly when references of the same set come right before it.
    entries = np.flatnonzero(predicted)
    run_start = np.maximum.accumulate(np.where(new_set[entries] | ~predicted[entries - 1], entries, 0))
    follows_references = ~new_set[run_start]
    shared, stop = entries[follows_references], run_start[follows_references]
    start = first_held[np.searchsorted(first_held, stop) - 1]
    return Ngrams(keys, frequency.astype(np.int32), ngram, line, count, shared, Ragged.of_ranges(start, stop - start))
