"""BLEU-1 to BLEU-4 (Papineni et al., 2002) with the COCO scorer's smoothing and reference length."""

import numpy as np

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.ngrams import MAX_ORDER, Ngrams
from artemis_hf.metrics.statistics import Statistics

_ORDERS = np.arange(1, MAX_ORDER + 1)


def bleu_statistics(corpus: Corpus, orders: list[Ngrams]) -> Statistics:
    """Columns: clipped hits per order, n-grams per order, length, closest reference length."""
    lengths = corpus.encoded.words.lengths
    length = lengths[corpus.pair_prediction]
    hits = []
    for ngrams in orders:
        ceiling = np.maximum.reduceat(ngrams.count[ngrams.held.values], ngrams.held.offsets[:-1])
        pair = corpus.lines.pair[ngrams.line[ngrams.shared]]
        hits.append(np.bincount(pair, np.minimum(ngrams.count[ngrams.shared], ceiling), len(length)))
    totals = np.maximum(length[:, None] - _ORDERS + 1, 0)

    references = corpus.pair_references
    candidates, base = lengths[references.values], lengths.max() + 1
    ranked = np.abs(candidates - length[references.rows]) * base + candidates  # the shorter one wins a tie
    closest = np.minimum.reduceat(ranked, references.offsets[:-1]) % base
    return Statistics.of(np.column_stack([*hits, totals, length, closest])[corpus.item_pair], _bleu)


def _bleu(sums: np.ndarray) -> dict[str, np.ndarray]:
    hits, totals, length, reference_length = np.split(sums, [MAX_ORDER, 2 * MAX_ORDER, 2 * MAX_ORDER + 1], axis=1)
    precision = np.cumprod(_smoothed(hits, totals), axis=1) ** (1 / _ORDERS)
    brevity = np.exp(1 - 1 / np.minimum(_smoothed(length, reference_length), 1))
    return {f"bleu_{order}": score for order, score in zip(_ORDERS, (precision * brevity).T, strict=True)}


def _smoothed(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return (numerator + 1e-15) / (denominator + 1e-9)
