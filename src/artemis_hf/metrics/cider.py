"""CIDEr-D (Vedantam et al., 2015), the metric that COCO and the papers after it call CIDEr."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from artemis_hf.errors import InputError
from artemis_hf.metrics.corpus import MAX_ORDER, Corpus, Ngrams, count_ngrams
from artemis_hf.metrics.ragged import find_sorted
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.tokenizer import Tokenizer
from artemis_hf.metrics.validation import as_string_lists

SIGMA = 6.0
MIN_DOCUMENTS = 10


class DegenerateCiderWarning(UserWarning):
    """CIDEr has fewer than 10 distinct sets of references, too few to tell rare n-grams from common ones."""


@dataclass(frozen=True, eq=False)
class DocumentFrequencies:
    """N-gram frequencies counted once, which make an item's CIDEr independent of the items scored with it.

    Make them with `from_references`, and pass them to `ngram_statistics`.

    Attributes:
        documents: How many documents were counted.
        tokenizer: The tokenizer that cut them. Scoring must use the same one.
        word_ids: The id of each word.
        keys: For each length of n-gram, the sorted values of `prefix * len(word_ids) + last word`, where a prefix is an
            index into the keys of the length below.
        frequencies: For each of the `keys`, how many documents have that n-gram.
    """

    documents: int
    tokenizer: Tokenizer
    word_ids: dict[str, int] = field(repr=False)
    keys: list[np.ndarray] = field(repr=False)
    frequencies: list[np.ndarray] = field(repr=False)

    @classmethod
    def from_references(cls, references: Sequence[Sequence[str]], tokenizer: Tokenizer = "ptb") -> DocumentFrequencies:
        """Count in how many documents each n-gram occurs.

        Args:
            references: One list of captions for each document. Usually the documents are the training split's images.
            tokenizer: How text is cut into words. `tokenize` lists the choices.
        """
        documents = as_string_lists(references, "references")
        if not documents:
            raise InputError("Document frequencies need references, and the list is empty. Pass one list per image.")
        corpus = Corpus.build([""] * len(documents), documents, tokenizer)
        _warn_if_degenerate(corpus, stacklevel=3)
        word_ids = {word: index for index, word in enumerate(corpus.encoded.vocabulary)}
        keys, frequencies = [], []
        for ngrams in count_ngrams(corpus):
            keys.append(ngrams.keys)
            frequencies.append(ngrams.document_frequency)
        return cls(len(documents), tokenizer, word_ids, keys, frequencies)

    def _look_up(self, vocabulary: list[str], orders: list[Ngrams]) -> Iterator[np.ndarray]:
        """Per order, the frequency of each n-gram of another corpus. The cost follows that corpus's size."""
        words = np.array([self.word_ids.get(word, -1) for word in vocabulary], dtype=np.int64)
        found = np.zeros(1, dtype=np.int64)
        for ngrams, keys, frequencies in zip(orders, self.keys, self.frequencies, strict=True):
            prefix, word = found[ngrams.keys // len(words)], words[ngrams.keys % len(words)]
            found = find_sorted(keys, np.where((prefix < 0) | (word < 0), -1, prefix * len(self.word_ids) + word))
            frequency = np.zeros(len(found))
            frequency[found >= 0] = frequencies[found[found >= 0]]
            yield frequency


def cider_statistics(corpus: Corpus, orders: list[Ngrams], fixed: DocumentFrequencies | None = None) -> Statistics:
    if fixed is None:
        _warn_if_degenerate(corpus, stacklevel=4)
        documents, frequencies = len(corpus.item_pair), [ngrams.document_frequency for ngrams in orders]
    else:
        documents, frequencies = fixed.documents, list(fixed._look_up(corpus.encoded.vocabulary, orders))

    bigrams = np.maximum(corpus.encoded.words.lengths[corpus.lines.sentence] - 1, 0)  # COCO's measure of length
    total = np.zeros(len(corpus.pair_set))
    for ngrams, frequency in zip(orders, frequencies, strict=True):
        weight = np.log(documents / np.maximum(frequency, 1))[ngrams.ngram]
        weight *= ngrams.count
        norm = np.sqrt(np.bincount(ngrams.line, weight**2, len(bigrams)))
        norm[norm == 0] = 1

        ours, theirs = np.repeat(ngrams.shared, ngrams.held.lengths), ngrams.held.values
        prediction, reference = ngrams.line[ours], ngrams.line[theirs]
        cosine = np.minimum(weight[ours], weight[theirs]) * weight[theirs] / (norm[prediction] * norm[reference])
        penalty = np.exp(-((bigrams[prediction] - bigrams[reference]) ** 2) / (2 * SIGMA**2))
        total += np.bincount(corpus.lines.pair[prediction], cosine * penalty, len(total))
    scores = 10 * total / (MAX_ORDER * corpus.sets.lengths[corpus.pair_set])
    return Statistics.mean("cider", scores[corpus.item_pair])


def _warn_if_degenerate(corpus: Corpus, stacklevel: int) -> None:
    if len(corpus.sets) < MIN_DOCUMENTS:
        warnings.warn(
            f"CIDEr is degenerate: its document frequencies come from {len(corpus.sets)} distinct reference set(s), "
            f"and with one every score is 0. Use {MIN_DOCUMENTS} or more, or fixed `document_frequencies` from a "
            "larger corpus.",
            DegenerateCiderWarning,
            stacklevel=stacklevel,
        )
