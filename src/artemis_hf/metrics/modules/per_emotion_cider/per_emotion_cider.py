"""CIDEr by emotion, as an `evaluate` module. The card beside this file documents it."""

from collections.abc import Sequence
from typing import Any

from artemis_hf.emotions import Emotions
from artemis_hf.metrics import per_emotion_scores
from artemis_hf.metrics.meteor import MeteorAverage
from artemis_hf.metrics.modules.base import CaptionMetric
from artemis_hf.metrics.tokenizer import Tokenizer


class PerEmotionCider(CaptionMetric):
    folder = "per_emotion_cider"
    columns = ("predictions", "references", "emotions")
    optional_columns = ("reference_emotions",)

    def _score(
        self,
        *columns: Any,
        metrics: Sequence[str] = ("cider",),
        tokenizer: Tokenizer = "ptb",
        meteor_average: MeteorAverage = "corpus",
        emotion_set: Emotions | None = None,
    ) -> dict[str, Any]:
        options: Any = {"metrics": metrics, "tokenizer": tokenizer, "meteor_average": meteor_average}
        breakdowns = per_emotion_scores(*columns, emotion_set=emotion_set, **options)
        scores = {}
        for key, breakdown in breakdowns.items():
            scores[f"per_emotion_{key}"] = breakdown["mean"]
            scores[f"{key}_by_emotion"] = breakdown["emotions"]
            scores[f"{key}_by_sentiment"] = breakdown["sentiments"]
        return scores
