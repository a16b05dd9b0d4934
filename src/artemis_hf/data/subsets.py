"""Which annotations each subset holds."""

import numpy as np
from numpy.typing import NDArray

PAINTINGS = "paintings"
SUBSETS = ("combined", "artemis", "contrastive", "full")
"""The annotation subsets. The first that a dataset has is its default."""

Mask = NDArray[np.bool_]


def select_subsets(is_contrastive: Mask, seed: int, trim_combined: bool) -> dict[str, Mask]:
    """A mask over the rows for each subset that has any. `combined` needs rows of both sources."""
    masks = {"artemis": ~is_contrastive, "contrastive": is_contrastive, "full": np.ones_like(is_contrastive)}
    artemis = np.flatnonzero(~is_contrastive)
    if len(artemis) and is_contrastive.any():
        # RandomState, because its stream is the same in every NumPy version.
        random = np.random.RandomState(seed % 2**32)
        combined = is_contrastive.copy()
        combined[random.permutation(artemis)[: is_contrastive.sum()]] = True
        if trim_combined:
            combined[random.permutation(np.flatnonzero(combined))[len(artemis) :]] = False
        masks["combined"] = combined
    return {name: masks[name] for name in SUBSETS if name in masks and masks[name].any()}
