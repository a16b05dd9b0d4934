"""Pair accuracy, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import IMAGE_TEXT_MODEL, pair_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, report


class PairAccuracy(CaptionMetric):
    folder = "pair_accuracy"
    columns = ("predictions", "images", "anchor_images")

    def _score(
        self,
        predictions: list[str],
        images: list[Any],
        anchor_images: list[Any],
        *,
        image_text_model: Any = IMAGE_TEXT_MODEL,
        per_item: bool = False,
    ) -> dict[str, Any]:
        return report(pair_statistics(predictions, images, anchor_images, model=image_text_model), per_item)
