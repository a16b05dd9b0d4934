"""Fluency, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import LANGUAGE_MODEL, fluency_statistics
from artemis_hf.metrics.modules.base import CaptionMetric


class Fluency(CaptionMetric):
    folder = "fluency"
    columns = ("predictions",)

    def _score(
        self, texts: list[str], *, calibration_captions: Any = None, language_model: Any = LANGUAGE_MODEL
    ) -> Any:
        return fluency_statistics(texts, calibration_captions, model=language_model)
