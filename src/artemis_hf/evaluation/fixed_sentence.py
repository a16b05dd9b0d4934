"""The control that ignores the painting: the one training caption that scores best when given for every item."""

import random
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from artemis_hf import metrics
from artemis_hf.evaluation.protocols import Item

_MAX_CANDIDATES, _MAX_ITEMS, _SHORTLIST = 50_000, 2_000, 40


def best_fixed_sentence(candidates: Sequence[str], items: Sequence[Item]) -> str:
    """The candidate with the highest CIDEr on `items`, from a shortlist by a rough form of the same score."""
    rng = random.Random(0)
    distinct = sorted(set(candidates))
    pool = rng.sample(distinct, min(len(distinct), _MAX_CANDIDATES))
    references = [metrics.tokenize(item.references) for item in rng.sample(items, min(len(items), _MAX_ITEMS))]
    tokens = metrics.tokenize(pool)

    def cider(index: int) -> float:
        statistics = metrics.ngram_statistics(
            [tokens[index]] * len(references), references, ["cider"], tokenizer="whitespace"
        )
        return statistics.scores()["cider"]

    rough = _rough_cider(tokens, [text for texts in references for text in texts])
    # With too few items for CIDEr, the tie goes to the rough score.
    with warnings.catch_warnings(action="ignore", category=metrics.DegenerateCiderWarning):
        return pool[max(np.argsort(-rough, kind="stable")[:_SHORTLIST], key=cider)]


def _rough_cider(candidates: list[str], references: list[str]) -> np.ndarray:
    """The mean TF-IDF cosine with the references, for 1 to 4 words, times CIDEr's mean length penalty."""
    similarity = np.zeros(len(candidates))
    lengths = np.bincount([len(text.split()) for text in references])
    for size in range(1, min(4, len(lengths) - 1) + 1):
        vectorizer = TfidfVectorizer(ngram_range=(size, size), token_pattern=r"\S+", binary=True)
        vectors = vectorizer.fit_transform(candidates + references)
        similarity += vectors[: len(candidates)] @ np.asarray(vectors[len(candidates) :].mean(axis=0)).ravel()
    gaps = np.array([len(text.split()) for text in candidates])[:, None] - np.arange(len(lengths))
    return similarity * (np.exp(-(gaps**2) / 72) @ lengths)
