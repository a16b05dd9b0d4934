"""The finished rows: annotations joined with their paintings, anchors, votes and splits."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from artemis_hf.data.image_store import StoredJpeg
from artemis_hf.data.names import Name
from artemis_hf.data.splits import PAINTINGS, SPLITS, Mask
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet

ARTEMIS, CONTRASTIVE = "artemis", "contrastive"
NamedJpeg = tuple[Name, StoredJpeg]


@dataclass(frozen=True)
class Contents:
    """A whole dataset in memory. Both tables are sorted, so the order of the input's rows does not matter."""

    annotations: pa.Table
    paintings: pa.Table
    subsets: Mapping[str, Mask]
    """Masks over `annotations`."""
    problems: pa.Table
    """`file`, `line`, `painting`, `outcome` and `problem` of each row that was skipped or lacks its anchor's image."""
    notes: list[str]
    """What the user should know of how the files were read."""
    emotions: EmotionSet
    from_artemis: bool

    @property
    def languages(self) -> dict[str, int]:
        """The number of rows in each language, as the files spell it."""
        if "language" not in self.annotations.column_names:
            return {}
        return dict(sorted(Counter(self.annotations["language"].drop_null().to_pylist()).items()))

    def splits(self, subset: str) -> tuple[str, ...]:
        labels = (
            self.paintings["split"] if subset == PAINTINGS else self.annotations["split"].filter(self.subsets[subset])
        )
        present = pc.unique(labels).to_pylist()
        return tuple(split for split in SPLITS if split in present)

    def table(self, subset: str, split: str) -> pa.Table:
        if subset == PAINTINGS:
            return self.paintings.filter(pc.equal(self.paintings["split"], split))
        return self.annotations.filter(pc.and_(pc.equal(self.annotations["split"], split), self.subsets[subset]))


def join_tables(
    rows: pa.Table, pictures: Mapping[str, NamedJpeg], splits: Mapping[str, str], emotions: EmotionSet
) -> tuple[pa.Table, pa.Table]:
    """The annotations and the paintings, from usable rows. `pictures` and `splits` are by painting id."""
    optional = [name for name in ("utterance_spelled", "language") if name in rows.column_names]
    order = ["painting_id", "source", "emotion", "utterance", "anchor_id", *optional]
    rows = rows.select(order).sort_by([(column, "ascending") for column in order])

    ids = sorted(pictures)
    names, images = zip(*(pictures[id_] for id_ in ids), strict=True)
    known = pa.table(
        {
            "painting_id": ids,
            "art_style": pa.array([name.style or None for name in names], pa.string()),
            "painting": [name.painting for name in names],
            "file_name": [image.file_name for image in images],
            "image_sha256": [image.sha256 for image in images],
            "split": pa.array([splits.get(id_) for id_ in ids], pa.string()),
        }
    )
    own = pc.index_in(rows["painting_id"], known["painting_id"]).to_numpy()
    anchor = pc.index_in(rows["anchor_id"], known["painting_id"])
    labels, shape = rows["emotion"].to_numpy(), (len(ids), len(emotions))
    is_artemis = pc.equal(rows["source"], ARTEMIS).to_numpy()
    votes = _tally(own, labels, shape)
    # An anchor is chosen for its bias in v1, which the contrastive rows then work to undo.
    first_votes = _tally(own[is_artemis], labels[is_artemis], shape)

    annotations = pa.table(
        {
            **{column: known[column].take(own) for column in ("painting_id", "art_style", "painting", "file_name")},
            "emotion": rows["emotion"],
            "sentiment": pa.array(emotions.sentiments).take(labels),
            **{column: rows[column] for column in ("utterance", *optional, "source", "anchor_id")},
            "anchor_image_file_name": known["file_name"].take(anchor),
            "anchor_emotion": pa.array(first_votes.argmax(axis=1), mask=~first_votes.any(axis=1)).take(anchor),
            "anchor_score": _scores(first_votes, emotions).take(anchor),
            "split": known["split"].take(own),
        }
    )
    paintings = known.append_column("emotion_counts", pa.array(votes.tolist())).append_column(
        "score", _scores(votes, emotions)
    )
    return annotations, paintings.filter(votes.any(axis=1))


def _scores(votes: NDArray[np.int64], emotions: EmotionSet) -> pa.Array:
    return pa.array([emotions.score(counts) if any(counts) else None for counts in votes.tolist()], pa.float64())


def count_votes(rows: pa.Table, emotions: EmotionSet = ARTEMIS_EMOTIONS) -> tuple[list[str], np.ndarray]:
    """The rows' paintings, sorted, and for each its votes for each emotion."""
    paintings = pc.unique(rows["painting_id"]).sort()
    own = pc.index_in(rows["painting_id"], paintings).to_numpy()
    return paintings.to_pylist(), _tally(own, rows["emotion"].to_numpy(), (len(paintings), len(emotions)))


def _tally(paintings: np.ndarray, emotions: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """[paintings, emotions], from a painting number and an emotion id for each vote."""
    votes = np.zeros(shape, np.int64)
    np.add.at(votes, (paintings, emotions), 1)
    return votes
