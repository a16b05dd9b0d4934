"""Scores for a file of captions."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from artemis_hf import metrics as scorer
from artemis_hf.evaluation.metric_names import choose_metrics
from artemis_hf.evaluation.prediction_files import Prediction, read_predictions

_METRICS = (*scorer.NGRAM_METRICS, "diversity")


def score_file(
    path: str | Path, references: str | Path | None = None, metrics: Sequence[str] | None = None
) -> dict[str, Any]:
    """Each score by name, then `items`, `intervals`, `per_emotion` if the file has emotions, `notes` and `signature`.

    Intervals resample images where the items name theirs, and otherwise the sets of references.
    """
    names, notes = choose_metrics(metrics, _METRICS)
    items = read_predictions(Path(path), None if references is None else Path(references))
    if references is not None and items[0].image is None:
        notes.append("Neither file names its images, so captions and references are paired line by line.")
    texts = [item.text for item in items]
    result: dict[str, Any] = {}
    details: dict[str, Any] = {"items": len(items), "intervals": {}}
    if ngram_names := [name for name in names if name in scorer.NGRAM_METRICS]:
        with warnings.catch_warnings(record=True, action="always", category=scorer.DegenerateCiderWarning) as seen:
            statistics = scorer.ngram_statistics(texts, [item.references for item in items], ngram_names)
        notes += [str(warning.message) for warning in seen]
        result |= statistics.scores()
        groups = [item.image or tuple(item.references) for item in items]
        details["intervals"] = {key: list(pair) for key, pair in scorer.bootstrap_intervals(statistics, groups).items()}
        if items[0].emotion is not None:
            details["per_emotion"] = _per_emotion(items, ngram_names, notes)
    if metrics is None and "meteor" not in names:
        result["meteor"] = None
    if "diversity" in names:
        result |= scorer.diversity(texts)
    signature = scorer.signature(
        protocol="coco", tokenizer="ptb", emotion="file" if items[0].emotion else "none", judge="none"
    )
    return result | details | {"notes": notes, "signature": signature}


def _per_emotion(items: list[Prediction], names: list[str], notes: list[str]) -> dict[str, Any]:
    labelled = items[0].reference_emotions is not None
    kept: list[Any] = [item for item in items if not labelled or item.emotion in (item.reference_emotions or ())]
    if len(kept) < len(items):
        notes.append(
            f"The per-emotion scores leave out {len(items) - len(kept):,} items with no reference of their emotion."
        )
    if not kept:
        return {}
    with warnings.catch_warnings(record=True, action="always", category=scorer.DegenerateCiderWarning) as seen:
        scores = scorer.per_emotion_scores(
            [item.text for item in kept],
            [item.references for item in kept],
            [item.emotion for item in kept],
            [item.reference_emotions for item in kept] if labelled else None,
            names,
        )
    if seen:
        notes.append("Some emotions have too few items for their CIDEr to mean much.")
    return scores
