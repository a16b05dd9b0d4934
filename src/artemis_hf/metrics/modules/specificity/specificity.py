"""Specificity, as an `evaluate` module. The card beside this file documents it."""

from collections.abc import Hashable, Mapping, Sequence

from artemis_hf.errors import InputError
from artemis_hf.metrics import Statistics, specificity_statistics
from artemis_hf.metrics.judges import SentenceEncoder
from artemis_hf.metrics.modules.base import CaptionMetric
from artemis_hf.metrics.specificity import SENTENCE_ENCODER
from artemis_hf.metrics.validation import as_list, check_mapping


class Specificity(CaptionMetric):
    folder = "specificity"
    columns = ("predictions", "references", "paintings")

    def _score(
        self,
        predictions: list[str],
        references: list[list[str]],
        paintings: list[str],
        *,
        neighbours: Mapping[Hashable, Sequence[Hashable]],
        model: str | SentenceEncoder = SENTENCE_ENCODER,
    ) -> Statistics:
        captions: dict[Hashable, list[str]] = {}
        for painting, row in zip(paintings, references, strict=True):
            if sorted(captions.setdefault(painting, row)) != sorted(row):
                raise InputError(f"Items of painting {painting!r} differ in their references. Give each all of them.")
        check_mapping(neighbours, "neighbours")
        # The `paintings` column stores ids as text.
        nearby: dict[Hashable, list[str]] = {
            str(painting): list(map(str, as_list(others, f"neighbours[{painting!r}]")))
            for painting, others in neighbours.items()
        }
        return specificity_statistics(predictions, paintings, captions, nearby, model=model)
