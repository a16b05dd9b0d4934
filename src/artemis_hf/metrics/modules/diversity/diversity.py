"""Caption diversity, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import diversity
from artemis_hf.metrics.modules.base import CaptionMetric


class Diversity(CaptionMetric):
    folder = "diversity"
    columns = ("predictions",)

    def _score(self, predictions: list[str], *, training_captions: Any = None, tokenizer: Any = "ptb") -> Any:
        return diversity(predictions, training_captions, tokenizer=tokenizer)
