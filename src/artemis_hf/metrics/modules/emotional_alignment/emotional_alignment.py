"""Emotional alignment, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import alignment_statistics
from artemis_hf.metrics.modules.base import DEFAULT_CLASSIFIER, CaptionMetric, Classifier, report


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
        per_item: bool = False,
    ) -> dict[str, Any]:
        return report(alignment_statistics(predictions, emotions, reference_emotions, classifier=classifier), per_item)
