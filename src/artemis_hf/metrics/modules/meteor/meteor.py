"""METEOR 1.5, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import ngram_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, MeteorAverage, Tokenizer, report


class Meteor(CaptionMetric):
    folder = "meteor"

    def _score(
        self,
        predictions: list[str],
        references: list[list[str]],
        *,
        tokenizer: Tokenizer = "ptb",
        meteor_average: MeteorAverage = "corpus",
        per_item: bool = False,
    ) -> dict[str, Any]:
        statistics = ngram_statistics(
            predictions, references, ["meteor"], tokenizer=tokenizer, meteor_average=meteor_average
        )
        return report(statistics, per_item)
