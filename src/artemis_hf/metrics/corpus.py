"""Tokenised predictions and references, with every repeat stored once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from artemis_hf.metrics.ragged import Ragged, number
from artemis_hf.metrics.tokenizer import Tokenizer, tokenize


@dataclass(frozen=True, eq=False)
class Corpus:
    """Metrics score each distinct (prediction, reference set) pair once; `item_pair` spreads that over the items."""

    sentences: list[str]
    """Distinct captions, as tokens joined by single spaces."""
    sets: Ragged
    """Distinct reference sets, as indices into `sentences`."""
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
        return cls(tokenize(captions, tokenizer), set_members, pair_prediction, pair_set, item_pair)

    @cached_property
    def encoded(self) -> tuple[list[str], Ragged]:
        """The vocabulary, and each sentence as indices into it."""
        return encode(map(str.split, self.sentences))

    @cached_property
    def pair_references(self) -> Ragged:
        """Each pair's references, as indices into `sentences`."""
        return self.sets.take(self.pair_set)

    @cached_property
    def set_items(self) -> np.ndarray:
        """How many items use each reference set."""
        return np.bincount(self.pair_set[self.item_pair], minlength=len(self.sets))


def encode(sentences: Iterable[list[str]]) -> tuple[list[str], Ragged]:
    """Numbers the words of a stream of sentences, without holding them all as strings."""
    lengths: list[int] = []

    def measured(words: list[str]) -> list[str]:
        lengths.append(len(words))
        return words

    vocabulary, ids = number(chain.from_iterable(map(measured, sentences)))
    return vocabulary, Ragged.from_lengths(ids, lengths)
