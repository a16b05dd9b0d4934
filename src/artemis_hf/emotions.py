"""The nine ArtEmis emotions, their sentiment, and a painting's emotional score."""

import re
from collections.abc import Sequence

from artemis_hf.errors import InputError

POSITIVE = ("amusement", "awe", "contentment", "excitement")
NEGATIVE = ("anger", "disgust", "fear", "sadness")
EMOTIONS = (*POSITIVE, *NEGATIVE, "something else")
"""In the official order: an emotion's index is its label id."""

SENTIMENTS = ("positive", "negative", "neither")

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
