"""Emotional alignment, as an `evaluate` module. The card beside this file documents it."""

from artemis_hf.metrics import alignment_statistics
from artemis_hf.metrics.modules.base import CaptionMetric


class EmotionalAlignment(CaptionMetric):
    folder = "emotional_alignment"
    columns = ("predictions",)
    optional_columns = ("emotions", "reference_emotions")
    _score = staticmethod(alignment_statistics)
