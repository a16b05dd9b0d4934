"""Pair accuracy, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import IMAGE_TEXT_MODEL, Statistics, pair_statistics
from artemis_hf.metrics.modules.base import CaptionMetric


class PairAccuracy(CaptionMetric):
    folder = "pair_accuracy"
    columns = ("predictions", "images", "anchor_images")

    def _score(self, *columns: Any, image_text_model: Any = IMAGE_TEXT_MODEL) -> Statistics:
        return pair_statistics(*columns, model=image_text_model)
