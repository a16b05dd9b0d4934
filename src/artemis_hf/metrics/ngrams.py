"""Counts n-grams and finds those that predictions share with references, by sorting integers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.ragged import Ragged, find_sorted, group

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
            keys, positions = group(ids[fits] * base + words.values[start + order])
            ids = np.empty_like(start)
            ids[positions.values] = positions.rows
        entry_keys, counts = np.unique(sentence * len(keys) + ids, return_counts=True)
        entry_sentence, entry_ngram = np.divmod(entry_keys, max(len(keys), 1))
        entries = Ragged.from_lengths(entry_ngram, np.bincount(entry_sentence, minlength=len(words)))

        held = entries.positions(corpus.sets.values)
        holder = np.repeat(corpus.sets.rows, held.lengths)
        set_keys, positions = group(holder * len(keys) + entry_ngram[held.values])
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
