"""BLEU-1 to BLEU-4, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import ngram_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, Tokenizer, report


class Bleu(CaptionMetric):
    folder = "bleu"

    def _score(
        self,
        predictions: list[str],
        references: list[list[str]],
        *,
        tokenizer: Tokenizer = "ptb",
        per_item: bool = False,
    ) -> dict[str, Any]:
        statistics = ngram_statistics(predictions, references, ["bleu"], tokenizer=tokenizer)
        return report(statistics, per_item)
