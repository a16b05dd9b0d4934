"""How scores are named and written. `charts` and `pages` make the files of `evaluate`, `analyze` and `reproduce`."""

from collections.abc import Iterable, Mapping, Sequence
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
    "captions_per_painting": "Captions per painting",
    "emotion_recall": "Emotion recall",
    "fluency": "Fluency",
    "image_match": "Image match",
    "pair_accuracy": "Pair accuracy",
    "distinct": "Distinct",
    "novel": "Novel",
    "similes": "Similes",
    "vocabulary": "Vocabulary",
    "length": "Length",
    "max_lcs": "Longest overlap",
    "mean_lcs": "Mean overlap",
}
OVERLAP = ("bleu_1", "bleu_4", "meteor", "rouge_l", "cider", "distinct")
JUDGED = (
    *("fluency", "specificity", "image_match", "pair_accuracy"),
    *("emotion_heard", "emotion_recall", "captions_per_painting"),
)
HEADLINE = (*OVERLAP, *JUDGED)
NOT_COUNTED = "The system is built on this judge's model, so the score does not count."

_FORMATS = dict.fromkeys(
    ("emotion_heard", "emotional_alignment", "emotion_recall", "distinct", "novel", "similes"), ".0%"
)
_FORMATS |= {"vocabulary": ",.0f"} | dict.fromkeys(("length", "max_lcs", "mean_lcs", "captions_per_painting"), ".1f")


def format_score(key: str, value: float | None) -> str:
    return "absent" if value is None else format(value, _FORMATS.get(key, ".3f"))


def present(keys: Iterable[str], rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Those of `keys` that some row has a score for."""
    scored = {key for row in rows for key in row["scores"]}
    return [key for key in keys if key in scored]


def score_lines(summary: Mapping[str, Any], keys: Sequence[str], merge_seeds: bool = False) -> list[list[str]]:
    """A header, then each system, the means over seeds and the controls. `merge_seeds` leaves the single seeds out."""
    merged = {name for group in summary["seeds"] for name in group["models"]} if merge_seeds else ()
    means = [group | {"scores": group["mean"]} for group in summary["seeds"]]
    lines = [["", *(LABELS[key] for key in keys)]]
    for row in [*(row for row in summary["models"] if row["name"] not in merged), *means, *summary["controls"]]:
        lines.append([row["name"], *(_cell(row, key) for key in keys)])
    return lines


def _cell(row: Mapping[str, Any], key: str) -> str:
    spread = f" ± {format_score(key, row['spread'][key])}" if key in row.get("spread", ()) else ""
    return format_score(key, row["scores"].get(key)) + spread + ("†" if key in row["not_counted"] else "")
