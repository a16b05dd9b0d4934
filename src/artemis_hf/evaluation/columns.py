"""How scores are named and written in tables."""

from collections.abc import Iterable, Mapping
from typing import Any

LABELS = {
    "bleu_1": "BLEU-1",
    "bleu_2": "BLEU-2",
    "bleu_3": "BLEU-3",
    "bleu_4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "specificity": "Specificity",
    "emotion_heard": "Emotion heard",
    "emotional_alignment": "Majority emotion heard",
    "distinct": "Distinct",
    "novel": "Novel",
    "similes": "Similes",
    "vocabulary": "Vocabulary",
    "length": "Length",
    "max_lcs": "Longest overlap",
    "mean_lcs": "Mean overlap",
}
HEADLINE = ("bleu_1", "bleu_4", "meteor", "rouge_l", "cider", "distinct", "specificity", "emotion_heard")

_FORMATS = dict.fromkeys(("emotion_heard", "emotional_alignment", "distinct", "novel", "similes"), ".0%")
_FORMATS |= {"vocabulary": ",.0f", "length": ".1f", "max_lcs": ".1f", "mean_lcs": ".1f"}


def format_score(key: str, value: float | None) -> str:
    return "absent" if value is None else format(value, _FORMATS.get(key, ".3f"))


def present(keys: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Those of `keys` that some row has a score for."""
    scored = {key for row in rows for key in row["scores"]}
    return [key for key in keys if key in scored]
