"""Emotion control, as an `evaluate` module. The card beside this file documents it."""

from artemis_hf.metrics import emotion_control_statistics
from artemis_hf.metrics.modules.base import CaptionMetric


class EmotionControl(CaptionMetric):
    folder = "emotion_control"
    columns = ("predictions", "emotions", "paintings")
    _score = staticmethod(emotion_control_statistics)
