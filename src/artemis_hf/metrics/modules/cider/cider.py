"""CIDEr-D, as an `evaluate` module. The card beside this file documents it."""

from typing import Any

from artemis_hf.metrics import DocumentFrequencies, ngram_statistics
from artemis_hf.metrics.modules.base import CaptionMetric, Tokenizer, report


class Cider(CaptionMetric):
    folder = "cider"

    def _score(
        self,
        predictions: list[str],
        references: list[list[str]],
        *,
        tokenizer: Tokenizer = "ptb",
        document_frequencies: DocumentFrequencies | None = None,
        per_item: bool = False,
    ) -> dict[str, Any]:
        statistics = ngram_statistics(
            predictions, references, ["cider"], tokenizer=tokenizer, document_frequencies=document_frequencies
        )
        return report(statistics, per_item)
