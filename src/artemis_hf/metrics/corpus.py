"""Tokenised predictions and references, with every repeat stored once, and the n-grams that they share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from artemis_hf.metrics.ragged import Encoded, Ragged, changes, number, sort_with_labels
from artemis_hf.metrics.tokenizer import Tokenizer, encode_tokens

MAX_ORDER = 4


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
    def build(cls, predictions: Sequence[str], references: Sequence[Sequence[str]], tokenizer: Tokenizer) -> Corpus:
        sets, item_set = number(map(tuple, references))
        captions, numbers = number(chain(predictions, chain.from_iterable(sets)))
        item_prediction, members = np.split(numbers, [len(predictions)])
        pairs, item_pair = np.unique(item_set * len(captions) + item_prediction, return_inverse=True)
        pair_set, pair_prediction = np.divmod(pairs, len(captions))
        set_members = Ragged.from_lengths(members, list(map(len, sets)))
        return cls(encode_tokens(captions, tokenizer), set_members, pair_prediction, pair_set, item_pair)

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
