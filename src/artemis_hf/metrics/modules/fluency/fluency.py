"""Fluency, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import LANGUAGE_MODEL, fluency_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, report


class Fluency(CaptionMetric):
    folder = "fluency"
    columns = ("predictions",)

    def _score(
        self,
        predictions: list[str],
        *,
        calibration_captions: list[str] | None = None,
        language_model: Any = LANGUAGE_MODEL,
        per_item: bool = False,
    ) -> dict[str, Any]:
        return report(fluency_statistics(predictions, calibration_captions, model=language_model), per_item)
