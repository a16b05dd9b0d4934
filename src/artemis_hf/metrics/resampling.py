"""Confidence intervals and significance tests. Both resample whole groups: a painting's items are not independent."""

from collections.abc import Hashable, Sequence

import numpy as np

from artemis_hf.errors import InputError
from artemis_hf.metrics.ragged import number
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.validation import as_list


def bootstrap_intervals(
    statistics: Statistics, groups: Sequence[Hashable], *, samples: int = 1000, seed: int = 0
) -> dict[str, tuple[float, float]]:
    """The 95% percentile interval of each score. CIDEr keeps the document frequencies of the whole set."""
    _check_samples(samples)
    sums = _group_sums(statistics, groups)
    rng = np.random.default_rng(seed)
    draws = (np.bincount(rng.integers(len(sums), size=len(sums)), minlength=len(sums)) for _ in range(samples))
    intervals = {}
    for key, scores in statistics.score_sums(np.array([times @ sums for times in draws])).items():
        low, high = np.nanpercentile(scores, [2.5, 97.5])  # NaN: a draw with no item that the metric counts
        intervals[key] = (float(low), float(high))
    return intervals


def paired_test(
    a: Statistics, b: Statistics, groups: Sequence[Hashable], *, samples: int = 1000, seed: int = 0
) -> dict[str, float]:
    """Two-sided p-values for two systems on the same items, by approximate randomisation.

    Each sample swaps the systems' outputs on a random half of the groups; p is the share of samples, the observed
    one included, whose gap is at least the observed gap.
    """
    _check_samples(samples)
    if len(a) != len(b) or list(a.scores()) != list(b.scores()) or a.values.shape != b.values.shape:
        raise InputError(
            f"A paired test needs the same items and metrics, not {len(a)} items of {', '.join(a.scores())} and "
            f"{len(b)} items of {', '.join(b.scores())}. Score both systems the same way."
        )
    sums_a, sums_b = _group_sums(a, groups), _group_sums(b, groups)
    rng = np.random.default_rng(seed)
    difference = sums_b - sums_a
    moved = np.zeros((samples + 1, difference.shape[1]))  # row 0 swaps nothing
    for row in moved[1:]:
        row[:] = rng.integers(2, size=len(difference)) @ difference
    left, right = a.score_sums(sums_a.sum(axis=0) + moved), b.score_sums(sums_b.sum(axis=0) - moved)
    gaps = {key: np.abs(left[key] - right[key]) for key in left}
    return {key: float(np.mean(gap >= gap[0] - 1e-12)) for key, gap in gaps.items()}  # rounding must not break ties


def _group_sums(statistics: Statistics, groups: Sequence[Hashable]) -> np.ndarray:
    _, group = number(as_list(groups, "groups", len(statistics)))
    return np.column_stack([np.bincount(group, column) for column in statistics.values.T])


def _check_samples(samples: int) -> None:
    if samples < 1:
        raise InputError(f"`samples` is {samples}. Ask for at least 1; 1000 is usual.")
