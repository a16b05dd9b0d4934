"""Emotion control, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.emotions import Emotions
from artemis_hf.metrics import emotion_control_statistics
from artemis_hf.metrics.alignment import DEFAULT_CLASSIFIER, Classifier
from artemis_hf.metrics.modules.base import CaptionMetric


class EmotionControl(CaptionMetric):
    folder = "emotion_control"
    columns = ("predictions", "emotions", "paintings")

    def _score(
        self,
        predictions: list[str],
        emotions: list[str],
        paintings: list[str],
        *,
        classifier: str | Classifier = DEFAULT_CLASSIFIER,
        emotion_set: Emotions | None = None,
    ) -> dict[str, Any]:
        statistics = emotion_control_statistics(
            predictions, emotions, paintings, classifier=classifier, emotion_set=emotion_set
        )
        return statistics.scores()
