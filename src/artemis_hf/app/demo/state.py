"""The gallery with the models that speak about it, and what they have found so far about each picture."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from artemis_hf.app.demo.browsing import Browser
from artemis_hf.app.demo.gallery import DemoGallery
from artemis_hf.app.demo.lazy import MODEL_TURN, Lazy, Progress
from artemis_hf.app.demo.pictures import Picture, Uploads, shaded_pieces
from artemis_hf.app.demo.speakers import Entry, Speakers
from artemis_hf.classification import ImageClassifier
from artemis_hf.contrast import find_opposites
from artemis_hf.contrast.opposites import Match
from artemis_hf.emotions import EmotionSet

OPPOSITES = 6
_REMEMBERED_PICTURES = 256
_PATIENCE_SECONDS, _SLOW_BATCH = 1.5, 4

Sentence = list[tuple[str, str | None]]


@dataclass
class Findings:
    """What is known of one picture. It grows while a visitor watches, and is there at once for the next."""

    sentences: dict[str, dict[str | None, Sentence]] = field(default_factory=lambda: defaultdict(dict))
    """By speaker and emotion."""
    words: dict[str, dict[str, float]] = field(default_factory=dict)
    """By speaker, once it has said everything: the words that it predicted."""
    chances: dict[str, float] | None = None
    judge: str | None = None
    score: float | None = None
    opposites: dict[str, list[Match]] = field(default_factory=dict)
    """By the sentiment that the picture is taken to have."""


class DemoState:
    """The methods that fill in `Findings` say what they are about to do before each step."""

    def __init__(
        self,
        gallery: DemoGallery,
        speakers: Speakers,
        classifiers: Mapping[EmotionSet, Lazy[ImageClassifier]],
        uploads: Uploads,
    ) -> None:
        self.gallery, self.speakers, self.classifiers, self.uploads = gallery, speakers, classifiers, uploads
        self.browser = Browser(gallery.rows, gallery.emotions, gallery.languages)
        self.findings = lru_cache(_REMEMBERED_PICTURES)(lambda sha256: Findings())
        self._best_pace: dict[str, float] = defaultdict(lambda: float("inf"))  # seconds for a caption

    def is_synthetic(self, picture: Picture) -> bool:
        return picture.painting is not None and self.gallery.synthetic

    def predict(self, picture: Picture, emotions: EmotionSet) -> tuple[dict[str, float], str]:
        """Each emotion's chance, the likeliest first, and the classifier's name."""
        classifier = self.classifiers[emotions].get()
        with MODEL_TURN:
            chances = zip(classifier.emotions, classifier.predict(picture.image)[0].tolist(), strict=True)
        return dict(sorted(chances, key=lambda pair: -pair[1])), classifier.name

    def explain(self, picture: Picture, entry: Entry, found: Findings) -> Iterator[Progress]:
        """A quick speaker writes all its sentences at once. A slow one writes the first alone, to be read meanwhile."""
        yield from entry.speaker.loading()
        speaker, said = entry.speaker.get(), found.sentences[entry.name]
        emotions: list[str | None] = [*speaker.emotions] or [None]
        image = picture.painting.file if picture.painting else picture.image  # a file's features may be cached
        while missing := [emotion for emotion in emotions if emotion not in said]:
            yield Progress(f"{entry.title} is writing.", len(said) / len(emotions) or None)
            quick = self._best_pace[entry.name] * len(missing) < _PATIENCE_SECONDS
            asked = missing if quick else missing[: _SLOW_BATCH if said else 1]
            with MODEL_TURN:
                started = time.perf_counter()
                named = [emotion for emotion in asked if emotion] or None
                captions = speaker.caption(image, named, attention=speaker.has_attention)
                pace = (time.perf_counter() - started) / len(asked)
            self._best_pace[entry.name] = min(self._best_pace[entry.name], pace)
            said |= {caption.emotion: shaded_pieces(caption.text, caption.attention) for caption in captions}
        with MODEL_TURN:
            found.words[entry.name] = {} if speaker.has_attention else speaker.predicted_words(image)

    def feel(self, picture: Picture, found: Findings) -> Iterator[Progress]:
        classifier = self.classifiers[self.gallery.emotions]
        yield from classifier.loading()
        yield Progress("Guessing how it feels.")
        chances, found.judge = self.predict(picture, self.gallery.emotions)
        ordered = np.array([[chances[name] for name in classifier.get().emotions]])
        found.score, found.chances = float(classifier.get().scores(ordered)[0]), chances

    def search_opposites(self, picture: Picture, sentiment: str, found: Findings) -> Iterator[Progress]:
        yield from self.gallery.index.loading()
        yield Progress("Searching for look-alikes.")
        query = picture.painting.file if picture.painting else picture.image
        with MODEL_TURN:
            opposites = find_opposites(self.gallery.index.get(), query, count=OPPOSITES, sentiment=sentiment)
        found.opposites[sentiment] = opposites.results
