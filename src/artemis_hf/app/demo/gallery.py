"""The paintings that the demo shows and searches."""

import hashlib
import json
import logging
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf import __version__
from artemis_hf.app.demo.lazy import Lazy
from artemis_hf.cache import cache_dir
from artemis_hf.captioning.classifier import ZERO_SHOT
from artemis_hf.captioning.records import trained_classifier
from artemis_hf.contrast import Index, build_index
from artemis_hf.contrast.index import MANIFEST as INDEX_MANIFEST
from artemis_hf.contrast.sources import seeded_order
from artemis_hf.data import PreparedDataset, find_images, prepare, write_gallery
from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.data.prepared import MANIFEST
from artemis_hf.emotions import BIAS_THRESHOLD, OPPOSITE
from artemis_hf.errors import InputError

logger = logging.getLogger(__name__)

INDEXED_PAINTINGS = 2000  # a few minutes on a CPU
_PAINTED, _PAINTED_SIZE, _OPENING_CHOICES = 96, 512, 24
_SYNTHETIC_ENCODER = "timm/resnet18.a1_in1k"  # the quickstart has it already, and it indexes such scenes in seconds
_PAIR_COLUMNS = ("anchor_id", "anchor_image_file_name", "anchor_emotion")


@dataclass(frozen=True)
class Painting:
    id: str
    style: str | None
    file: Path
    sha256: str
    score: float
    votes: list[int] | None
    """For each emotion, unless its label is predicted."""

    @classmethod
    def of(cls, row: dict[str, Any], folder: Path) -> "Painting":
        file, votes = folder / row["file_name"], row.get("emotion_counts")
        return cls(row["painting_id"], row["art_style"], file, row["image_sha256"], row["score"] or 0, votes)


class DemoGallery:
    """A prepared dataset, an index, a bare folder of images, or with none of them, a synthetic gallery.

    Attributes:
        rows: One for each annotation, or for each painting of an index, in a fixed shuffled order.
        folder: What their `file_name` is relative to.
        emotions: The set that the rows' emotions come from.
        served: The only folders whose files the pages may show.
    """

    def __init__(self, dataset: str | Path | None, index: str | Path | None, classifier: str | None) -> None:
        source = Path(dataset).expanduser().resolve() if dataset else None if index else _painted()
        given = Index(index) if index else None
        if source is not None and not (source / MANIFEST).is_file():
            if given is not None:
                raise InputError(
                    f"{source} is not a prepared dataset. Beside --index, give one or leave --dataset out."
                )
            judge = classifier or trained_classifier("image-emotion") or ZERO_SHOT
            weights = [path.stat().st_mtime_ns for path in sorted(Path(judge).glob("*.safetensors"))]
            given, source = _index(source, _cached(_listing(source), judge, weights), classifier=judge), None
        self.predicted_by, self.partly_indexed = None, False
        self.languages: tuple[str, ...] = ()
        if source is None:
            assert given is not None
            self.folder, self.synthetic = given.folder.resolve(), given.synthetic
            self.predicted_by, paintings, rows = given.predicted_by, given.paintings, _index_rows(given)
            self.emotions = given.emotions
        else:
            data = PreparedDataset(source)
            self.folder, self.synthetic = data.folder.resolve(), data.synthetic
            paintings, rows = data.paintings(), _dataset_rows(data)
            self.emotions, self.languages = data.emotions, data.languages
        self.rows = rows.take(np.random.default_rng(0).permutation(len(rows))).combine_chunks()
        self._tour = paintings.take(seeded_order(paintings["painting_id"].to_pylist()))
        self._holdings = [(self._tour, self.folder)]

        if given is not None:
            place, self.index = given.folder.resolve(), Lazy("Opening the index", lambda: given)
            self.index.get()
            self._holdings.append((given.paintings, place))  # its look-alikes need not be in the dataset
        else:
            encoder = _SYNTHETIC_ENCODER if self.synthetic else "default"
            place = _cached(data.fingerprint, encoder) if self.synthetic else _cached(data.fingerprint)
            self.partly_indexed = len(paintings) > INDEXED_PAINTINGS
            self.index = Lazy(
                f"Comparing the looks of {min(len(paintings), INDEXED_PAINTINGS):,} paintings",
                lambda: _index(data.folder, place, limit=INDEXED_PAINTINGS, encoder=encoder),
                _SYNTHETIC_ENCODER if self.synthetic else ZERO_SHOT,
            )
        self.served = [str(folder / IMAGE_FOLDER) for folder in dict.fromkeys([self.folder, place])]

    def painting(self, painting_id: str) -> Painting:
        if (found := self._find("painting_id", painting_id)) is None:
            raise InputError("This collection has no painting of that name. The link may be for another collection.")
        return found

    def with_image(self, sha256: str) -> Painting | None:
        return self._find("image_sha256", sha256)

    def opening(self) -> Painting:
        """The first of the tour that has a clear sentiment, and so an opposite."""
        tour = self.after(None, _OPENING_CHOICES)
        return next((painting for painting in tour if painting.score > BIAS_THRESHOLD), tour[0])

    def after(self, painting: Painting | None, count: int) -> list[Painting]:
        """The next on a fixed tour of all paintings. It begins with those that the demo indexes itself."""
        start = pc.index(self._tour["painting_id"], painting.id).as_py() + 1 if painting else 0
        rows = (start + np.arange(min(count, len(self._tour) - bool(start)))) % len(self._tour)
        return [Painting.of(row, self.folder) for row in self._tour.take(rows).to_pylist()]

    def rows_with(self, column: str, painting_id: str) -> list[dict[str, Any]]:
        return self.rows.filter(pc.equal(self.rows[column], pa.scalar(painting_id))).to_pylist()

    def anchor_reaction(self, pair: dict[str, Any]) -> tuple[str | None, str | None]:
        """An emotion and a reason for the anchor: from the first round, and opposite to the pick's, if there is one."""
        rows = self.rows_with("painting_id", pair["anchor_id"])
        wanted = OPPOSITE.get(self.emotions.sentiment(pair["emotion"]))
        votes = Counter(row["emotion"] for row in rows)

        def fit(row: dict[str, Any]) -> tuple[bool, bool, int]:
            return self.emotions.sentiment(row["emotion"]) == wanted, row["anchor_id"] is None, votes[row["emotion"]]

        best = max(rows, key=fit, default={"emotion": None, "utterance": None})
        return best["emotion"], best["utterance"]

    def _find(self, column: str, value: str) -> Painting | None:
        for paintings, folder in self._holdings:
            if (row := pc.index(paintings[column], value).as_py()) >= 0:
                return Painting.of(paintings.slice(row, 1).to_pylist()[0], folder)
        return None


def _painted() -> Path:
    folder = _cached("synthetic", _PAINTED, _PAINTED_SIZE)
    if not (folder / MANIFEST).is_file():
        logger.info("No dataset or index is given, so a synthetic gallery is painted.")
        with tempfile.TemporaryDirectory() as drafts:
            gallery = write_gallery(drafts, paintings=_PAINTED, size=_PAINTED_SIZE, every_emotion=True)
            prepare(gallery.csvs, gallery.images, folder, synthetic=True)
    return folder


def _cached(*key: object) -> Path:
    return cache_dir("demo").resolve() / hashlib.sha256(json.dumps([__version__, key]).encode()).hexdigest()[:16]


def _listing(folder: Path) -> list[tuple[str, int, int]]:
    return [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in filter(Path.exists, find_images([folder]))
    ]


def _index(source: Path, place: Path, **options: Any) -> Index:
    if (place / INDEX_MANIFEST).is_file():
        return Index(place)
    return build_index(source, place, **options)


def _dataset_rows(data: PreparedDataset) -> pa.Table:
    columns = ["painting_id", "art_style", "file_name", "emotion", "utterance", *_PAIR_COLUMNS]
    rows = pa.concat_tables(data.rows("full", split).select(columns) for split in data.splits("full"))
    for name in ("emotion", "anchor_emotion"):
        rows = rows.set_column(columns.index(name), name, pa.array(data.emotions.names).take(rows[name]))
    return rows


def _index_rows(index: Index) -> pa.Table:
    rows, nothing = index.paintings, pa.nulls(len(index), pa.string())
    columns = {name: rows[name] for name in ("painting_id", "art_style", "file_name", "emotion")}
    said = rows["explanation"] if "explanation" in rows.column_names else nothing
    return pa.table(columns | {"utterance": said} | dict.fromkeys(_PAIR_COLUMNS, nothing))
