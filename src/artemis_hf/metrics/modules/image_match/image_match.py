"""Image match, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import IMAGE_TEXT_MODEL, Statistics, image_match_statistics
from artemis_hf.metrics.modules.base import CaptionMetric


class ImageMatch(CaptionMetric):
    folder = "image_match"
    columns = ("predictions", "images")

    def _score(self, *columns: Any, image_text_model: Any = IMAGE_TEXT_MODEL) -> Statistics:
        return image_match_statistics(*columns, model=image_text_model)
