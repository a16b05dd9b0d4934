"""Scores one system's captions on an evaluation set, with intervals, and tests two systems against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from artemis_hf import metrics
from artemis_hf.evaluation.protocols import EvalSet, Item
from artemis_hf.metrics import Statistics
from artemis_hf.metrics.per_emotion import summarise_emotions


@dataclass(frozen=True)
class Measurement:
    """Statistics, and the item of each of their rows."""

    statistics: Statistics
    items: Sequence[Item]

    @property
    def paintings(self) -> list[str]:
        """The unit of resampling."""
        return [item.painting for item in self.items]

    def intervals(self) -> dict[str, list[float]]:
        return {key: list(pair) for key, pair in metrics.bootstrap_intervals(self.statistics, self.paintings).items()}


@dataclass
class Result:
    """`not_counted` are the metrics whose judge is a model that the system is built on."""

    name: str
    eval_set: EvalSet
    captions: list[str]
    signature: str = ""
    measurements: dict[str, Measurement] = field(default_factory=dict)
    per_emotion: dict[str, Any] = field(default_factory=dict)
    diversity: dict[str, float] = field(default_factory=dict)
    not_counted: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        parts = self.measurements.values()
        return {
            "name": self.name,
            "items": len(self.captions),
            "scores": {key: score for part in parts for key, score in part.statistics.scores().items()}
            | self.diversity,
            "intervals": {key: bounds for part in parts for key, bounds in part.intervals().items()},
            "per_emotion": self.per_emotion,
            "not_counted": [key for name in self.not_counted for key in self.measurements[name].statistics.scores()],
            "signature": self.signature,
        }


def compare(first: Result, second: Result) -> dict[str, Any]:
    """The paired test's p-value for each metric that counts for both."""
    p_values: dict[str, float] = {}
    for name, ours in first.measurements.items():
        if name in second.measurements and name not in first.not_counted + second.not_counted:
            p_values |= metrics.paired_test(ours.statistics, second.measurements[name].statistics, ours.paintings)
    return {"first": first.name, "second": second.name, "p_values": p_values}


def ngram_measurement(eval_set: EvalSet, captions: Sequence[str], names: Sequence[str]) -> Measurement:
    if eval_set.protocol.references == "same-emotion":
        return _mean_of_corpora(list(by_emotion(eval_set, captions, names).values()))
    return Measurement(
        _statistics(eval_set, captions, [item.references for item in eval_set.items], names), eval_set.items
    )


def by_emotion(eval_set: EvalSet, captions: Sequence[str], names: Sequence[str]) -> dict[str, Measurement]:
    """The paper's breakdown: each emotion is a corpus, of the items that have a reference with that emotion."""
    parts = {}
    for emotion in eval_set.emotions:
        rows = [row for row, item in enumerate(eval_set.items) if item.emotion == emotion in item.reference_emotions]
        if items := [eval_set.items[row] for row in rows]:
            references = [
                metrics.same_emotion_references(
                    item.references, item.reference_emotions, emotion, emotion_set=eval_set.emotions
                )
                for item in items
            ]
            parts[emotion] = Measurement(
                _statistics(eval_set, [captions[row] for row in rows], references, names), items
            )
    return parts


def per_emotion(eval_set: EvalSet, parts: Mapping[str, Measurement]) -> dict[str, Any]:
    """As `metrics.per_emotion_scores` gives them, with `intervals` by emotion and a `mean_interval`."""
    if not parts:
        return {}
    scores = {emotion: part.statistics.scores() for emotion, part in parts.items()}
    intervals = {emotion: part.intervals() for emotion, part in parts.items()}
    return {
        key: summarise_emotions({name: scores.get(name, {}).get(key) for name in eval_set.emotions}, eval_set.emotions)
        | {"intervals": {emotion: intervals[emotion][key] for emotion in parts}, "mean_interval": bounds}
        for key, bounds in _mean_of_corpora(list(parts.values())).intervals().items()
    }


def _statistics(eval_set: EvalSet, captions: Sequence[str], references: list[Any], names: Sequence[str]) -> Statistics:
    texts, average = list(map(eval_set.protocol.written, captions)), eval_set.protocol.meteor_average
    return metrics.ngram_statistics(texts, references, names, tokenizer=eval_set.tokenizer, meteor_average=average)


def _mean_of_corpora(measurements: Sequence[Measurement]) -> Measurement:
    """Statistics that score each part as a corpus and average the scores; a resample may leave a part empty."""
    from scipy.linalg import block_diag

    parts = [each.statistics for each in measurements]

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        blocks = np.split(sums, len(parts), axis=1)
        present = np.array([block[:, 0] > 0 for block in blocks])
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = [part.score_sums(block[:, 1:]) for part, block in zip(parts, blocks, strict=True)]
        return {key: np.mean([each[key] for each in scores], axis=0, where=present) for key in scores[0]}

    values = block_diag(*(np.column_stack([np.ones(len(part)), part.values]) for part in parts))
    return Measurement(Statistics.of(values, formula), [item for each in measurements for item in each.items])
