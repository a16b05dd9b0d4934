"""Emotion sets, ArtEmis's nine among them: their names, their sentiments, and a painting's emotional score."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from artemis_hf.errors import InputError

__all__ = ["ARTEMIS_EMOTIONS", "BIAS_THRESHOLD", "EMOTIONS", "NEGATIVE", "POSITIVE", "SENTIMENTS", "EmotionSet"]

POSITIVE = ("amusement", "awe", "contentment", "excitement")
"""ArtEmis's four positive emotions."""
NEGATIVE = ("anger", "disgust", "fear", "sadness")
"""ArtEmis's four negative emotions."""
EMOTIONS = (*POSITIVE, *NEGATIVE, "something else")
"""ArtEmis's nine emotions in the official order, in which an emotion's index is its label id."""

FEELINGS = dict(
    zip(
        EMOTIONS, ("amused", "awe", "content", "excited", "angry", "disgusted", "afraid", "sad", "curious"), strict=True
    )
)
"""For each emotion, a word that can follow "I feel"."""

SENTIMENTS = ("positive", "negative", "neither")
"""The sentiments that an emotion can have."""

BIAS_THRESHOLD = 0.3
"""A painting whose emotional score is further than this from zero is biased."""

OPPOSITE = {"positive": "negative", "negative": "positive"}

_RESERVED = ("all", "any", "predicted")  # what the commands and pages take in place of an emotion


@dataclass(frozen=True)
class EmotionSet:
    """The labels of a dataset or a checkpoint. Iterating over it gives the names, and `len` their number.

    Attributes:
        names: The emotions. An emotion's index is its label id. None may be named `all`, `any` or `predicted`.
        sentiments: For each name, `positive`, `negative` or `neither`.

    Examples:
        ```python
        from artemis_hf.emotions import EmotionSet

        emotions = EmotionSet.of("wonder:positive,unease:negative,boredom")
        emotions.index("Unease")  # 1
        emotions.score([3, 1, 0])  # 0.5
        ```
    """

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
        """Make a set from any of the forms that the package takes.

        Args:
            given: Text such as `wonder:positive,boredom`, a list of such entries, a dictionary from name to sentiment,
                or an `EmotionSet`. A name with no sentiment gets `neither`. `None` gives the ArtEmis set, and so do its
                nine names in their order.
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
        """Return an emotion's id.

        Args:
            label: Its name, whatever the case or separators (`Something_Else`), or an integer that is its id already.
        """
        label = label.tolist() if hasattr(label, "tolist") else label  # a NumPy or torch scalar
        if isinstance(label, str) and emotion_key(label) in self._ids:
            return self._ids[emotion_key(label)]
        if type(label) is int and 0 <= label < len(self):
            return label
        raise InputError(f"Unknown emotion {label!r}. Choose one of: {', '.join(self.names)}.")

    def parse(self, label: Any) -> str:
        """Return an emotion's name as this set spells it.

        Args:
            label: An emotion's name or id.
        """
        return self.names[self.index(label)]

    def parse_cell(self, cell: str) -> str:
        """Return an emotion's name as `parse` does, for text from a file.

        Args:
            cell: A name, or an id written in digits.
        """
        return self.parse(int(cell) if re.fullmatch("[0-9]{1,6}", cell) and cell not in self._ids else cell)

    def sentiment(self, label: Any) -> str:
        """Return an emotion's sentiment: `positive`, `negative` or `neither`.

        Args:
            label: An emotion's name or id.
        """
        return self.sentiments[self.index(label)]

    def with_sentiment(self, sentiment: str) -> tuple[str, ...]:
        """List the names of the emotions that have a sentiment.

        Args:
            sentiment: `positive`, `negative` or `neither`.
        """
        return tuple(name for name, own in self.as_dict().items() if own == sentiment)

    def score(self, counts: Sequence[float]) -> float:
        """Compute a painting's emotional score, from -1 to 1: its positive votes less its negative ones, over all.

        Args:
            counts: The votes for each emotion, in the order of `names`. There must be at least one vote.
        """
        if len(counts) != len(self) or not sum(counts):
            raise InputError(f"An emotional score needs {len(self)} counts with at least one vote, not {list(counts)}.")
        signs = ({"positive": 1, "negative": -1}.get(sentiment, 0) for sentiment in self.sentiments)
        return sum(sign * count for sign, count in zip(signs, counts, strict=True)) / sum(counts)

    def typical(self, votes: Sequence[float], score: float) -> str:
        """Name the emotion that has the most votes on a score's side of zero.

        Args:
            votes: The votes or probabilities of each emotion, in the order of `names`.
            score: The painting's emotional score. At 0, every emotion is considered.
        """
        side = self.with_sentiment(leaning(score, 0)) if score else ()
        return max(side or self.names, key=lambda name: votes[self.index(name)])

    def as_dict(self) -> dict[str, str]:
        """Map each name to its sentiment. A set is stored in this form, and `of` reads it."""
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
"""Any form of a set of emotions that `EmotionSet.of` takes."""
ARTEMIS_EMOTIONS = EmotionSet(EMOTIONS, (*["positive"] * len(POSITIVE), *["negative"] * len(NEGATIVE), "neither"))
"""ArtEmis's nine emotions with their sentiments. It is the default wherever a set is asked for."""


def leaning(score: float, threshold: float = BIAS_THRESHOLD) -> str:
    """The sentiment towards which a score is biased, or `neither`."""
    return "positive" if score > threshold else "negative" if score < -threshold else "neither"


def majority(counts: Sequence[int]) -> int | None:
    """The id of the emotion that has at least half of the votes, untied."""
    most = max(counts)
    return list(counts).index(most) if 2 * most >= sum(counts) and list(counts).count(most) == 1 else None


def require_threshold(threshold: float) -> None:
    if not 0 <= threshold < 1:
        raise InputError(f"A threshold on the emotional score is at least 0 and below 1, not {threshold}.")
