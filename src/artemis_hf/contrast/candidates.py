"""The paintings from which an annotator picks a contrasting one, as in section 4.1 of the paper."""

import numpy as np

from artemis_hf.emotions import BIAS_THRESHOLD, require_threshold
from artemis_hf.errors import InputError
from artemis_hf.features.search import Search


def choose_candidates(
    search: Search,
    scores: np.ndarray,
    *,
    threshold: float = BIAS_THRESHOLD,
    pool: int = 100,
    nearest: int = 12,
    strongest: int = 12,
) -> dict[int, list[int]]:
    """For the row of each biased painting, the rows of its candidates.

    Of its `pool` nearest paintings they are the `nearest` nearest, and then the `strongest` others whose emotional
    `scores` lie furthest on its own side of zero, the nearer of equals first. Where there are too few, the list is
    shorter.
    """
    require_threshold(threshold)
    if min(nearest, strongest) < 0 or not 0 < nearest + strongest <= pool:
        raise InputError(
            f"Cannot take {nearest} nearest and {strongest} strongest candidates from a pool of {pool}. "
            "Ask for at least one, and no more than the pool."
        )
    biased = np.flatnonzero(np.abs(scores) > threshold)
    candidates = {}
    for row, around in zip(biased.tolist(), search.around(biased, pool).rows, strict=True):
        first, rest = np.split(around[around >= 0], [nearest])
        strength = scores[rest] * np.sign(scores[row])
        order = np.argsort(-strength, kind="stable")[:strongest]
        candidates[row] = [*first.tolist(), *rest[order[strength[order] > 0]].tolist()]
    return candidates
