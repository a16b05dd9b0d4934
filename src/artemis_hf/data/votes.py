"""Each painting's emotion counts within any set of annotations."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.emotions import EMOTIONS


def count_votes(rows: pa.Table) -> tuple[list[str], np.ndarray]:
    """The rows' paintings, sorted, and for each its nine counts."""
    paintings = pc.unique(rows["painting_id"]).sort()
    own = pc.index_in(rows["painting_id"], paintings).to_numpy()
    return paintings.to_pylist(), tally(own, rows["emotion"].to_numpy(), len(paintings))


def tally(paintings: np.ndarray, emotions: np.ndarray, count: int) -> np.ndarray:
    """[count, 9], from a painting number and an emotion id for each vote."""
    votes = np.zeros((count, len(EMOTIONS)), np.int64)
    np.add.at(votes, (paintings, emotions), 1)
    return votes
