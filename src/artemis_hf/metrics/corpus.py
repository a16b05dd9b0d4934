"""Tokenised predictions and references, with every repeat stored once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from artemis_hf.metrics.encoding import Encoded
from artemis_hf.metrics.ragged import Ragged, number
from artemis_hf.metrics.tokenizer import Tokenizer, encode_tokens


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
