"""Emotional bias in a set of votes, and among paintings that look alike."""

from typing import Any

import numpy as np
from scipy.stats import entropy

from artemis_hf.emotions import BIAS_THRESHOLD, EMOTIONS, NEGATIVE, POSITIVE, SENTIMENTS, emotional_score, sentiment_of
from artemis_hf.features.search import Search

SHARE_KS, ENTROPY_K = range(2, 11), 20


def vote_statistics(votes: np.ndarray) -> dict[str, Any]:
    """From [paintings, 9] counts: the paper's Figure 4, and its biased and single-sentiment paintings."""
    counts = dict(zip(EMOTIONS, votes.sum(0).tolist(), strict=True))
    total = sum(counts.values())
    scores, sides = np.array([emotional_score(row) for row in votes.tolist()]), _single_sentiment(votes)
    return {
        "rows": total,
        "paintings": len(votes),
        "emotion_counts": counts,
        "emotions": {name: count / total for name, count in counts.items()},
        "sentiments": {
            side: sum(count for name, count in counts.items() if sentiment_of(name) == side) / total
            for side in SENTIMENTS
        },
        "biased_paintings": _both(scores > BIAS_THRESHOLD, scores < -BIAS_THRESHOLD),
        "single_sentiment_paintings": _both(sides > 0, sides < 0),
    }


def neighbourhood_statistics(votes: np.ndarray, vectors: np.ndarray) -> dict[str, Any]:
    """Each figure is there only for the K that the set has enough paintings for.

    `same_sentiment` is, over single-sentiment paintings, the share of their K nearest that have that same single
    sentiment, and `chance` is what randomly drawn neighbours would give. `entropy` is that of the nine emotions in the
    pooled votes of a painting's K nearest, over ln 9, averaged over all paintings.
    """
    rows = Search(vectors).around(np.arange(len(votes)), min(ENTROPY_K, len(votes) - 1)).rows
    sides = _single_sentiment(votes)
    same = (sides[rows] == sides[:, None])[sides != 0]
    peers = np.array([(sides == side).sum() for side in (1, -1)])
    pooled = entropy(votes[rows].sum(1), axis=1, base=len(EMOTIONS)) if rows.shape[1] == ENTROPY_K else None
    return {
        "same_sentiment": {str(k): float(same[:, :k].mean()) for k in SHARE_KS if k <= rows.shape[1] and len(same)},
        "chance": float(peers @ (peers - 1) / peers.sum() / (len(votes) - 1)) if same.size else None,
        "entropy": None if pooled is None else float(pooled.mean()),
    }


def _single_sentiment(votes: np.ndarray) -> np.ndarray:
    """1 or -1 for a painting with votes on one side only; "something else" is on neither."""
    positive, negative = (votes[:, [EMOTIONS.index(name) for name in side]].any(1) for side in (POSITIVE, NEGATIVE))
    return positive.astype(int) - negative


def _both(positive: np.ndarray, negative: np.ndarray) -> dict[str, int]:
    return {"total": int((positive | negative).sum()), "positive": int(positive.sum()), "negative": int(negative.sum())}
