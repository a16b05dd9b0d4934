"""Counts n-grams and finds those that predictions share with references, by sorting integers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.ragged import Ragged

MAX_ORDER = 4


@dataclass(frozen=True, eq=False)
class Ngrams:
    """The n-grams of one order. An *entry* is a distinct n-gram of one sentence."""

    prefix: np.ndarray
    """For each n-gram, the id of its first n - 1 words in the order below (0 for unigrams)."""
    last_word: np.ndarray
    entries: Ragged
    """For each sentence, the ids of its distinct n-grams."""
    counts: np.ndarray
    """For each entry, how often the sentence holds it."""
    set_keys: np.ndarray
    """Sorted `set * number of n-grams + n-gram`, once for each n-gram that a reference set holds."""
    set_entries: Ragged
    """For each of `set_keys`, the entries of the references that hold it."""

    def document_frequency(self, set_items: np.ndarray) -> np.ndarray:
        """For each n-gram, the number of items whose references hold it."""
        sets, ngrams = np.divmod(self.set_keys, len(self.prefix))
        return np.bincount(ngrams, weights=set_items[sets], minlength=len(self.prefix))


@dataclass(frozen=True, eq=False)
class Overlap:
    """The n-grams of one order that a prediction shares with its references, one row each."""

    ngrams: Ngrams
    pair: np.ndarray
    prediction_entry: np.ndarray
    reference_entries: Ragged


def count_ngrams(corpus: Corpus) -> Iterator[Ngrams]:
    """Orders 1 to 4. Ids are exact, not hashes: an n-gram is numbered by its prefix's id and its last word."""
    vocabulary, words = corpus.encoded
    base = max(len(vocabulary), 1)
    start, sentence = np.arange(len(words.values)), words.rows
    ids, keys = words.values, np.arange(len(vocabulary))
    for order in range(MAX_ORDER):
        if order:
            fits = start + order < words.offsets[sentence + 1]
            start, sentence = start[fits], sentence[fits]
            keys, positions = _group(ids[fits] * base + words.values[start + order])
            ids = np.empty_like(start)
            ids[positions.values] = positions.rows
        entry_keys, counts = np.unique(sentence * len(keys) + ids, return_counts=True)
        entry_sentence, entry_ngram = np.divmod(entry_keys, max(len(keys), 1))
        entries = Ragged.from_lengths(entry_ngram, np.bincount(entry_sentence, minlength=len(words)))

        held = entries.positions(corpus.sets.values)
        holder = np.repeat(corpus.sets.rows, held.lengths)
        set_keys, positions = _group(holder * len(keys) + entry_ngram[held.values])
        set_entries = Ragged(held.values[positions.values], positions.offsets)
        yield Ngrams(keys // base, keys % base, entries, counts, set_keys, set_entries)


def find_overlaps(corpus: Corpus) -> list[Overlap]:
    overlaps = []
    for ngrams in count_ngrams(corpus):
        predicted = ngrams.entries.positions(corpus.pair_prediction)
        pair = predicted.rows
        wanted = corpus.pair_set[pair] * len(ngrams.prefix) + ngrams.entries.values[predicted.values]
        found = find_sorted(ngrams.set_keys, wanted)
        shared = found >= 0
        overlaps.append(Overlap(ngrams, pair[shared], predicted.values[shared], ngrams.set_entries.take(found[shared])))
    return overlaps


def find_sorted(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The index of each wanted value in sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    index = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[index] == wanted, index, -1)


def _group(keys: np.ndarray) -> tuple[np.ndarray, Ragged]:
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
