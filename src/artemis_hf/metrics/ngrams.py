"""Counts n-grams and finds those that predictions share with references, with one sort of integers per order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.ragged import Ragged, changes, sort_with_labels

MAX_ORDER = 4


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
    """Orders 1 to 4. Ids are exact, not hashes."""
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
    repeats = np.flatnonzero(~new_entry)
    ngram, line = ngram[new_entry], line[new_entry]
    count = np.ones(len(line), dtype=np.int32)
    np.add.at(count, repeats - np.arange(len(repeats)) - 1, 1)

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
