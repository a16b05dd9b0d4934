"""Sentences as rows of word ids, so that work on a word is done once however often it occurs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from artemis_hf.metrics.ragged import Ragged, number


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
