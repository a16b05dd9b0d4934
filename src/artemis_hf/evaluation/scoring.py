"""Scores one system's captions on an exam, with intervals, and tests two systems against each other."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from artemis_hf import metrics
from artemis_hf.emotions import EMOTIONS
from artemis_hf.evaluation.protocols import Exam, Item
from artemis_hf.metrics import Statistics


@dataclass(frozen=True)
class Measurement:
    """Statistics of some items, and each item's painting: the unit of resampling."""

    statistics: Statistics
    paintings: Sequence[str]


@dataclass
class Result:
    name: str
    exam: Exam
    captions: list[str]
    signature: str
    measurements: list[Measurement]
    per_emotion: dict[str, Any] = field(default_factory=dict)
    diversity: dict[str, float] = field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        scores: dict[str, float] = {}
        intervals: dict[str, Any] = {}
        for part in self.measurements:
            scores |= part.statistics.scores()
            intervals |= metrics.bootstrap_intervals(part.statistics, part.paintings)
        return {
            "name": self.name,
            "items": len(self.captions),
            "scores": scores | self.diversity,
            "intervals": {key: list(bounds) for key, bounds in intervals.items()},
            "per_emotion": self.per_emotion,
            "signature": self.signature,
        }


def compare(first: Result, second: Result) -> dict[str, Any]:
    """The paired test's p-value for each metric."""
    p_values: dict[str, float] = {}
    for a, b in zip(first.measurements, second.measurements, strict=True):
        p_values |= metrics.paired_test(a.statistics, b.statistics, a.paintings)
    return {"first": first.name, "second": second.name, "p_values": p_values}


def ngram_measurement(exam: Exam, captions: Sequence[str], names: Sequence[str]) -> Measurement:
    texts = [exam.protocol.written(caption) for caption in captions]
    if exam.protocol.references != "same-emotion":
        statistics = _statistics(exam, texts, [item.references for item in exam.items], names)
        return Measurement(statistics, [item.painting for item in exam.items])
    groups = [[index for index, item in enumerate(exam.items) if item.emotion == name] for name in EMOTIONS]
    parts = [
        _statistics(
            exam, [texts[index] for index in group], [_same_emotion(exam.items[index]) for index in group], names
        )
        for group in groups
        if group
    ]
    return Measurement(_mean_of_corpora(parts), [exam.items[index].painting for group in groups for index in group])


def per_emotion(exam: Exam, captions: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """The paper's breakdown, over the items that have a reference with their emotion."""
    pairs = [pair for pair in zip(exam.items, captions, strict=True) if pair[0].emotion in pair[0].reference_emotions]
    if not pairs:
        return {}
    with warnings.catch_warnings(action="ignore", category=metrics.DegenerateCiderWarning):  # the report has the counts
        return metrics.per_emotion_scores(
            [exam.protocol.written(caption) for _, caption in pairs],
            [item.references for item, _ in pairs],
            [item.emotion for item, _ in pairs],
            [item.reference_emotions for item, _ in pairs],
            names,
            tokenizer=exam.protocol.tokenizer,
            meteor_average=exam.protocol.meteor_average,
        )


def _statistics(exam: Exam, texts: list[str], references: Sequence[Sequence[str]], names: Sequence[str]) -> Statistics:
    options: Any = {"tokenizer": exam.protocol.tokenizer, "meteor_average": exam.protocol.meteor_average}
    return metrics.ngram_statistics(texts, references, names, **options)


def _same_emotion(item: Item) -> list[str]:
    return metrics.same_emotion_references(item.references, item.reference_emotions, item.emotion)


def _mean_of_corpora(parts: Sequence[Statistics]) -> Statistics:
    """Statistics that score each part as a corpus and average the scores; a resample may leave a part empty."""
    from scipy.linalg import block_diag

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        blocks = np.split(sums, len(parts), axis=1)
        present = np.array([block[:, 0] > 0 for block in blocks])
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = [part.score_sums(block[:, 1:]) for part, block in zip(parts, blocks, strict=True)]
        return {key: np.mean([each[key] for each in scores], axis=0, where=present) for key in scores[0]}

    return Statistics.of(block_diag(*(np.column_stack([np.ones(len(part)), part.values]) for part in parts)), formula)
