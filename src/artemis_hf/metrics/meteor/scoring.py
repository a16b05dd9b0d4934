"""METEOR's score, with the English parameters of Denkowski and Lavie (2014)."""

from typing import Literal

import numpy as np

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.encoding import Encoded
from artemis_hf.metrics.meteor.lexicon import load_lexicon
from artemis_hf.metrics.meteor.normalization import normalize
from artemis_hf.metrics.meteor.paraphrases import load_paraphrases
from artemis_hf.metrics.meteor.sources import require_sources
from artemis_hf.metrics.meteor.stemmer import stem
from artemis_hf.metrics.ragged import number
from artemis_hf.metrics.statistics import Statistics

MeteorAverage = Literal["corpus", "sentence"]

ALPHA, BETA, GAMMA = 0.85, 0.2, 0.6
# Whole numbers, so that sums are exact and equally good references tie.
_CONTENT_WORD, _FUNCTION_WORD = 3, 1  # delta = 0.75
_MATCHER_WEIGHTS = np.array([5, 3, 4, 3])  # exact 1.0, stem 0.6, synonym 0.8, paraphrase 0.6


def meteor_statistics(corpus: Corpus, average: MeteorAverage) -> Statistics:
    """Each item takes the statistics of its best reference, the first one on a tie."""
    references = corpus.pair_references
    pair = references.rows
    counts = _count(corpus.tokens, np.column_stack([corpus.pair_prediction[pair], references.values]))
    scores = _meteor(counts)["meteor"]
    best = np.lexsort((-scores, pair))[references.offsets[:-1]][corpus.item_pair]
    return Statistics.of(counts[best], _meteor) if average == "corpus" else Statistics.mean("meteor", scores[best])


def _count(tokens: Encoded, pairs: np.ndarray) -> np.ndarray:
    """Columns: the weight of prediction and of reference, the weight matched in each, words matched, chunks."""
    sources = require_sources()
    # Importing Numba takes longer than most scoring does, so only METEOR pays for it.
    from artemis_hf.metrics.meteor.counting import count_alignments
    from artemis_hf.metrics.meteor.matching import Relations

    lexicon = load_lexicon(sources.jar)
    normalized = Encoded.of(normalize(sentence, lexicon.abbreviations) for sentence in tokens.texts())
    vocabulary, words = normalized.vocabulary, normalized.words
    phrases, paraphrases = load_paraphrases(sources.paraphrases).find(vocabulary, words)
    synonyms = lexicon.synonyms(vocabulary)
    _, stems = number(map(stem, vocabulary))
    relations = Relations(stems, synonyms.values, synonyms.offsets, paraphrases.values, paraphrases.offsets)

    weights = np.where([word in lexicon.function_words for word in vocabulary], _FUNCTION_WORD, _CONTENT_WORD)
    totals = np.bincount(words.rows, weights[words.values], len(words)) * _MATCHER_WEIGHTS[0]
    matched = count_alignments(pairs, words.values, words.offsets, phrases, relations, weights, _MATCHER_WEIGHTS)
    return np.hstack([totals[pairs], matched], dtype=np.float64)


def _meteor(sums: np.ndarray) -> dict[str, np.ndarray]:
    scores = np.zeros(len(sums))
    matched = sums[:, 4] > 0
    prediction, reference, in_prediction, in_reference, words, chunks = sums[matched].T
    precision, recall = in_prediction / prediction, in_reference / reference
    f_mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
    scores[matched] = f_mean * (1 - GAMMA * (chunks / (words / 2)) ** BETA)
    return {"meteor": scores}
