"""BLEU, ROUGE-L, and the entry point that scores them with METEOR and CIDEr from one tokenisation and n-gram count."""

import warnings
from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from artemis_hf.errors import InputError
from artemis_hf.metrics.cider import DocumentFrequencies, cider_statistics
from artemis_hf.metrics.corpus import MAX_ORDER, Corpus, Ngrams, count_ngrams
from artemis_hf.metrics.meteor import MeteorAverage, meteor_statistics
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.tokenizer import MangledTextWarning, Tokenizer, mangling
from artemis_hf.metrics.validation import as_predictions, as_string_lists, as_strings, check_choice

NGRAM_METRICS = ("bleu", "meteor", "rouge_l", "cider")
"""The metrics that `ngram_statistics` computes."""
_ORDERS = np.arange(1, MAX_ORDER + 1)
_ROUGE_BETA = 1.2


def ngram_statistics(
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = NGRAM_METRICS,
    *,
    tokenizer: Tokenizer = "ptb",
    meteor_average: MeteorAverage = "corpus",
    document_frequencies: DocumentFrequencies | None = None,
) -> Statistics:
    """Score one caption for each item against that item's references, as pycocoevalcap does.

    Args:
        predictions: The captions to score, one for each item.
        references: For each item, one or more captions by people.
        metrics: Some of `bleu`, `meteor`, `rouge_l` and `cider`. METEOR needs the `meteor` extra.
        tokenizer: How text is cut into words. `tokenize` lists the choices.
        meteor_average: `corpus` computes METEOR from the counts of all items, as COCO does. `sentence` averages the
            items' own scores.
        document_frequencies: Fixed frequencies for CIDEr. By default they are counted over these items' references.

    Returns:
        Statistics of `bleu_1` to `bleu_4`, `meteor`, `rouge_l` and `cider`, or of those that were asked for. CIDEr is
            from 0 to 10, and the others are from 0 to 1.

    Examples:
        ```python
        from artemis_hf.metrics import ngram_statistics

        statistics = ngram_statistics(["the sky is calm"], [["the sky looks calm"]], ["bleu", "rouge_l"])
        statistics.scores()["rouge_l"]  # 0.75
        ```
    """
    predictions = as_predictions(predictions)
    references = as_string_lists(references, "references", len(predictions))
    names = as_strings(metrics, "metrics")
    if not names:
        raise InputError(f"No metric was asked for. Choose from: {', '.join(NGRAM_METRICS)}.")
    for name in names:
        check_choice(name, "metric", NGRAM_METRICS)
    check_choice(meteor_average, "METEOR average", ("corpus", "sentence"))
    _check_frequencies(document_frequencies, tokenizer)

    for note in mangling([row[0] for row in references], tokenizer):
        warnings.warn(note, MangledTextWarning, stacklevel=2)
    corpus = Corpus.build(predictions, references, tokenizer)
    orders = list(count_ngrams(corpus)) if "bleu" in names or "cider" in names else []
    parts = []
    if "bleu" in names:
        parts.append(_bleu_statistics(corpus, orders))
    if "meteor" in names:
        parts.append(meteor_statistics(corpus, meteor_average))
    if "rouge_l" in names:
        parts.append(_rouge_statistics(corpus))
    if "cider" in names:
        parts.append(cider_statistics(corpus, orders, document_frequencies))
    return reduce(or_, parts)


def _check_frequencies(frequencies: object, tokenizer: Tokenizer) -> None:
    if frequencies is None:
        return
    if not isinstance(frequencies, DocumentFrequencies):
        raise InputError(
            f"`document_frequencies` is a {type(frequencies).__name__}. "
            "Build it with artemis_hf.metrics.DocumentFrequencies.from_references(references)."
        )
    if frequencies.tokenizer != tokenizer:
        raise InputError(
            f"The document frequencies were counted with the {frequencies.tokenizer!r} tokenizer, "
            f"not {tokenizer!r}. Use the same one for both."
        )


def _bleu_statistics(corpus: Corpus, orders: list[Ngrams]) -> Statistics:
    """BLEU (Papineni et al., 2002). Columns: clipped hits and n-grams per order, length, closest reference length."""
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
    """The COCO scorer's smoothing."""
    return (numerator + 1e-15) / (denominator + 1e-9)


def _rouge_statistics(corpus: Corpus) -> Statistics:
    """ROUGE-L (Lin, 2004) as COCO computes it: precision and recall are maximised over references separately."""
    empty = chr(len(corpus.tokens.vocabulary))  # COCO reads an empty caption as one empty word
    spelled = [sentence or empty for sentence in corpus.tokens.spelled()]
    references = corpus.pair_references
    left, right = corpus.pair_prediction[references.rows], references.values
    strings, lengths = np.array(spelled, dtype=object), np.fromiter(map(len, spelled), dtype=np.int64)
    common = cpdist(strings[left], strings[right], scorer=LCSseq.similarity)
    precision = np.maximum.reduceat(common / lengths[left], references.offsets[:-1])
    recall = np.maximum.reduceat(common / lengths[right], references.offsets[:-1])
    scores = np.divide(
        (1 + _ROUGE_BETA**2) * precision * recall,
        recall + _ROUGE_BETA**2 * precision,
        out=np.zeros(len(recall)),
        where=recall > 0,
    )
    return Statistics.mean("rouge_l", scores[corpus.item_pair])
