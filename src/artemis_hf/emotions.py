"""Emotion sets, ArtEmis's nine among them: their names, their sentiments, and a painting's emotional score."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from artemis_hf.errors import InputError

__all__ = [
    "ARTEMIS_EMOTIONS",
    "BIAS_THRESHOLD",
    "EMOTIONS",
    "NEGATIVE",
    "POSITIVE",
    "SENTIMENTS",
    "EmotionSet",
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

_RESERVED = ("all", "any", "predicted")  # what the commands and pages take in place of an emotion


@dataclass(frozen=True)
class EmotionSet:
    """The labels of a dataset or a checkpoint. An emotion's index is its label id."""

    names: tuple[str, ...]
    sentiments: tuple[str, ...]

    def __post_init__(self) -> None:
        keys = list(map(emotion_key, self.names))
        if not keys or not all(keys):
            raise InputError("An emotion's name is empty. Write the set like wonder:positive,unease:negative,boredom.")
        for name, key, sentiment in zip(self.names, keys, self.sentiments, strict=True):
            if keys.count(key) > 1:
                raise InputError(f"The emotion {name!r} is listed twice. List each once.")
            if key in _RESERVED:
                raise InputError(f"An emotion cannot be named {name!r}, which the commands use. Rename it.")
            if sentiment not in SENTIMENTS:
                raise InputError(f"{name!r} has the unknown sentiment {sentiment!r}. Use positive, negative or none.")

    @classmethod
    def of(cls, given: "Emotions | None") -> "EmotionSet":
        """From `wonder:positive,boredom`, a list of such entries, or a dictionary from name to sentiment.

        No sentiment means `neither`. `None`, and the nine ArtEmis names in their order, give the ArtEmis set.
        """
        if isinstance(given, EmotionSet):
            return given
        if isinstance(given, str):
            given = [entry.strip() for entry in given.split(",")]
        if given is None or (not isinstance(given, Mapping) and tuple(given) == EMOTIONS):
            return ARTEMIS_EMOTIONS
        pairs = list(given.items() if isinstance(given, Mapping) else (entry.partition(":")[::2] for entry in given))
        names = tuple(unicodedata.normalize("NFC", name.strip()) for name, _ in pairs)
        return cls(names, tuple((sentiment or "").strip().lower() or "neither" for _, sentiment in pairs))

    def index(self, label: Any) -> int:
        """The id of a name, whatever its case or separators (`Something_Else`). An integer is an id already."""
        label = label.tolist() if hasattr(label, "tolist") else label  # a NumPy or torch scalar
        if isinstance(label, str) and emotion_key(label) in self._ids:
            return self._ids[emotion_key(label)]
        if type(label) is int and 0 <= label < len(self):
            return label
        raise InputError(f"Unknown emotion {label!r}. Choose one of: {', '.join(self.names)}.")

    def parse(self, label: Any) -> str:
        """The name, as this set spells it, of a name or an id."""
        return self.names[self.index(label)]

    def parse_cell(self, cell: str) -> str:
        """As `parse`, for text from a file, in which an id is text too."""
        return self.parse(int(cell) if re.fullmatch("[0-9]{1,6}", cell) and cell not in self._ids else cell)

    def sentiment(self, label: Any) -> str:
        return self.sentiments[self.index(label)]

    def with_sentiment(self, sentiment: str) -> tuple[str, ...]:
        return tuple(name for name, own in self.as_dict().items() if own == sentiment)

    def score(self, counts: Sequence[float]) -> float:
        """(positive - negative) / all, from a painting's votes for each emotion."""
        if len(counts) != len(self) or not sum(counts):
            raise InputError(f"An emotional score needs {len(self)} counts with at least one vote, not {list(counts)}.")
        signs = ({"positive": 1, "negative": -1}.get(sentiment, 0) for sentiment in self.sentiments)
        return sum(sign * count for sign, count in zip(signs, counts, strict=True)) / sum(counts)

    def typical(self, votes: Sequence[float], score: float) -> str:
        """The emotion with the most votes on the score's side of zero."""
        side = self.with_sentiment(leaning(score, 0)) if score else ()
        return max(side or self.names, key=lambda name: votes[self.index(name)])

    def as_dict(self) -> dict[str, str]:
        """Each name's sentiment: the form in which a set is stored, and which `of` reads."""
        return dict(zip(self.names, self.sentiments, strict=True))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {emotion_key(name): index for index, name in enumerate(self.names)}


def emotion_key(name: str) -> str:
    """Equal for the spellings of one name."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name).lower())


Emotions = EmotionSet | str | Sequence[str] | Mapping[str, str]
ARTEMIS_EMOTIONS = EmotionSet(EMOTIONS, (*["positive"] * len(POSITIVE), *["negative"] * len(NEGATIVE), "neither"))


def parse_emotion(text: str) -> str:
    """The official name of an ArtEmis emotion, whatever its case or separators (`Something_Else`)."""
    return ARTEMIS_EMOTIONS.parse(text if isinstance(text, str) else repr(text))


def sentiment_of(emotion: str) -> str:
    """`positive`, `negative`, or `neither` for "something else"."""
    return ARTEMIS_EMOTIONS.sentiment(parse_emotion(emotion))


def emotional_score(counts: Sequence[int]) -> float:
    """(positive - negative) / all, from a painting's nine vote counts in the official order."""
    return ARTEMIS_EMOTIONS.score(counts)


def emotions_of(sentiment: str) -> tuple[str, ...]:
    return ARTEMIS_EMOTIONS.with_sentiment(sentiment)


def leaning(score: float, threshold: float = BIAS_THRESHOLD) -> str:
    """The sentiment towards which a score is biased, or `neither`."""
    return "positive" if score > threshold else "negative" if score < -threshold else "neither"


def majority(counts: Sequence[int]) -> int | None:
    """The id of the emotion that has at least half of the votes, untied."""
    most = max(counts)
    return list(counts).index(most) if 2 * most >= sum(counts) and list(counts).count(most) == 1 else None


def typical_emotion(votes: Sequence[float], score: float) -> str:
    return ARTEMIS_EMOTIONS.typical(votes, score)


def require_threshold(threshold: float) -> None:
    if not 0 <= threshold < 1:
        raise InputError(f"A threshold on the emotional score is at least 0 and below 1, not {threshold}.")
