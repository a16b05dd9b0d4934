"""Image match, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import IMAGE_TEXT_MODEL, image_match_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, report


class ImageMatch(CaptionMetric):
    folder = "image_match"
    columns = ("predictions", "images")

    def _score(
        self,
        predictions: list[str],
        images: list[Any],
        *,
        image_text_model: Any = IMAGE_TEXT_MODEL,
        per_item: bool = False,
    ) -> dict[str, Any]:
        return report(image_match_statistics(predictions, images, model=image_text_model), per_item)
