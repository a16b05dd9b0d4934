"""ROUGE-L, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import ngram_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, Tokenizer, report


class RougeL(CaptionMetric):
    folder = "rouge_l"

    def _score(
        self,
        predictions: list[str],
        references: list[list[str]],
        *,
        tokenizer: Tokenizer = "ptb",
        per_item: bool = False,
    ) -> dict[str, Any]:
        statistics = ngram_statistics(predictions, references, ["rouge_l"], tokenizer=tokenizer)
        return report(statistics, per_item)
