"""Emotional alignment, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.emotions import Emotions
from artemis_hf.metrics import alignment_statistics
from artemis_hf.metrics.alignment import DEFAULT_CLASSIFIER, Classifier
from artemis_hf.metrics.modules.base import CaptionMetric, report


class EmotionalAlignment(CaptionMetric):
    folder = "emotional_alignment"
    columns = ("predictions",)
    optional_columns = ("emotions", "reference_emotions")

    def _score(
        self,
        predictions: list[str],
        emotions: list[str] | None,
        reference_emotions: list[list[str]] | None,
        *,
        classifier: str | Classifier = DEFAULT_CLASSIFIER,
        emotion_set: Emotions | None = None,
        per_item: bool = False,
    ) -> dict[str, Any]:
        statistics = alignment_statistics(
            predictions, emotions, reference_emotions, classifier=classifier, emotion_set=emotion_set
        )
        return report(statistics, per_item)
