"""The nine ArtEmis emotions, their sentiment, and a painting's emotional score."""

import re
from collections.abc import Sequence

from artemis_hf.errors import InputError

__all__ = [
    "BIAS_THRESHOLD",
    "EMOTIONS",
    "NEGATIVE",
    "POSITIVE",
    "SENTIMENTS",
    "emotional_score",
    "parse_emotion",
    "sentiment_of",
]

POSITIVE = ("amusement", "awe", "contentment", "excitement")
NEGATIVE = ("anger", "disgust", "fear", "sadness")
EMOTIONS = (*POSITIVE, *NEGATIVE, "something else")
"""In the official order: an emotion's index is its label id."""

FEELINGS = dict(
    zip(
        EMOTIONS, ("amused", "awe", "content", "excited", "angry", "disgusted", "afraid", "sad", "curious"), strict=True
    )
)
"""For each emotion, a word that can follow "I feel"."""

SENTIMENTS = ("positive", "negative", "neither")

BIAS_THRESHOLD = 0.3
"""A painting whose emotional score is further than this from zero is biased."""

OPPOSITE = {"positive": "negative", "negative": "positive"}

_BY_LETTERS = {name.replace(" ", ""): name for name in EMOTIONS}


def parse_emotion(text: str) -> str:
    """The official name of an emotion, whatever its case or separators (`Something_Else`)."""
    name = _BY_LETTERS.get(re.sub(r"[\s_-]+", "", text.lower())) if isinstance(text, str) else None
    if name is None:
        raise InputError(f"Unknown emotion {text!r}. Choose one of: {', '.join(EMOTIONS)}.")
    return name


def sentiment_of(emotion: str) -> str:
    """`positive`, `negative`, or `neither` for "something else"."""
    name = parse_emotion(emotion)
    return "positive" if name in POSITIVE else "negative" if name in NEGATIVE else "neither"


def emotional_score(counts: Sequence[int]) -> float:
    """(positive - negative) / all, from a painting's nine vote counts in the official order."""
    if len(counts) != len(EMOTIONS) or not sum(counts):
        raise InputError(f"An emotional score needs nine counts with at least one vote, not {list(counts)}.")
    votes = dict(zip(EMOTIONS, counts, strict=True))
    return (sum(votes[name] for name in POSITIVE) - sum(votes[name] for name in NEGATIVE)) / sum(counts)


def emotions_of(sentiment: str) -> tuple[str, ...]:
    return tuple(name for name in EMOTIONS if sentiment_of(name) == sentiment)


def leaning(score: float, threshold: float = BIAS_THRESHOLD) -> str:
    """The sentiment towards which a score is biased, or `neither`."""
    return "positive" if score > threshold else "negative" if score < -threshold else "neither"


def majority(counts: Sequence[int]) -> int | None:
    """The id of the emotion that has at least half of the nine vote counts, untied."""
    most = max(counts)
    return list(counts).index(most) if 2 * most >= sum(counts) and list(counts).count(most) == 1 else None


def typical_emotion(votes: Sequence[float], score: float) -> str:
    """The emotion with the most votes on the score's side of zero."""
    return max(emotions_of(leaning(score, 0)) if score else EMOTIONS, key=lambda name: votes[EMOTIONS.index(name)])


def require_threshold(threshold: float) -> None:
    if not 0 <= threshold < 1:
        raise InputError(f"A threshold on the emotional score is at least 0 and below 1, not {threshold}.")
