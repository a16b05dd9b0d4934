"""Per-item sufficient statistics: the one path to item scores, corpus scores and resampled scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from artemis_hf.errors import InputError

Formula = Callable[[np.ndarray], dict[str, np.ndarray]]
"""Turns rows of summed statistics, [rows, columns], into one score per row under each of its keys."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """Numbers that add up over items, and the formulas that turn their sums into scores."""

    parts: tuple[tuple[np.ndarray, Formula], ...]

    @classmethod
    def of(cls, values: np.ndarray, formula: Formula) -> Statistics:
        """One metric's statistics, [items, columns]."""
        return cls(((np.asarray(values, dtype=np.float64), formula),))

    @classmethod
    def mean(cls, key: str, scores: np.ndarray, counted: np.ndarray | None = None) -> Statistics:
        """A metric that is the mean of its item scores. Items that are not `counted` score NaN and weigh nothing."""
        weights = np.ones(len(scores)) if counted is None else counted
        return cls.of(np.column_stack([scores * weights, weights]), _Mean(key))

    @property
    def values(self) -> np.ndarray:
        """Every metric's statistics side by side, [items, columns]."""
        return np.hstack([values for values, _ in self.parts])

    def score_sums(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        """Scores for each row of `sums`, a row being the sum of any rows of `values`."""
        scores: dict[str, np.ndarray] = {}
        start = 0
        for values, formula in self.parts:
            scores |= formula(sums[:, start : start + values.shape[1]])
            start += values.shape[1]
        return scores

    def scores(self) -> dict[str, float]:
        """Corpus scores."""
        total = self.values.sum(axis=0, keepdims=True)
        return {key: float(score[0]) for key, score in self.score_sums(total).items()}

    def item_scores(self) -> dict[str, np.ndarray]:
        """Each item's own score, in input order."""
        return self.score_sums(self.values)

    def __or__(self, other: Statistics) -> Statistics:
        if len(self) != len(other):
            raise InputError(f"Cannot join statistics of {len(self)} and {len(other)} items. Score the same items.")
        if shared := self.scores().keys() & other.scores().keys():
            raise InputError(f"Both sides hold {', '.join(sorted(shared))}. Join statistics of different metrics.")
        return Statistics(self.parts + other.parts)

    def __len__(self) -> int:
        return len(self.parts[0][0])


@dataclass(frozen=True)
class _Mean:
    key: str

    def __call__(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        total, count = sums.T
        return {self.key: np.divide(total, count, out=np.full(len(sums), np.nan), where=count > 0)}
