"""The paintings that the demo shows and searches."""

import hashlib
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from artemis_hf import __version__
from artemis_hf.app.lazy import Lazy
from artemis_hf.captioning.classifier import ZERO_SHOT
from artemis_hf.captioning.records import trained_classifier
from artemis_hf.contrast import Index, build_index
from artemis_hf.contrast.index import MANIFEST as INDEX_MANIFEST
from artemis_hf.contrast.sources import seeded_order
from artemis_hf.data import PreparedDataset, find_images, prepare, write_gallery
from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.data.prepared import MANIFEST
from artemis_hf.errors import InputError
from artemis_hf.storage import cache_dir

logger = logging.getLogger(__name__)

INDEXED_PAINTINGS = 2000  # a few minutes on a CPU
_PAINTED, _PAINTED_SIZE = 96, 256
_PAIR_COLUMNS = ("anchor_id", "anchor_image_file_name", "anchor_emotion")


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
            given, source = _index(source, _cached(_listing(source), judge, weights), None, judge), None
        self.predicted_by, self.partly_indexed = None, False
        self.languages: tuple[str, ...] = ()
        if source is None:
            assert given is not None
            self.folder, self.synthetic = given.folder.resolve(), given.synthetic
            self.predicted_by, paintings, rows = given.predicted_by, given.paintings, _index_rows(given)
            self.emotions = given.emotions
        else:
            data = PreparedDataset(source)
            self.folder, self.synthetic, paintings, rows = source, data.synthetic, data.paintings(), _dataset_rows(data)
            self.emotions, self.languages = data.emotions, data.languages
        self.rows = rows.take(np.random.default_rng(0).permutation(len(rows))).combine_chunks()
        self._examples = paintings["file_name"].take(seeded_order(paintings["painting_id"].to_pylist()))
        self._hashes = set(paintings["image_sha256"].to_pylist())

        if given is not None:
            place, self.index = given.folder.resolve(), Lazy("Opening the index", lambda: given)
        else:
            place, self.partly_indexed = _cached(data.fingerprint), len(paintings) > INDEXED_PAINTINGS
            self.index = Lazy(
                f"Indexing {min(len(paintings), INDEXED_PAINTINGS):,} paintings",
                lambda: _index(data.folder, place, INDEXED_PAINTINGS, None),
            )
        self.served = [str(folder / IMAGE_FOLDER) for folder in dict.fromkeys([self.folder, place])]

    def holds(self, file: Path) -> bool:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() in self._hashes

    def examples(self, count: int) -> list[str]:
        """Paintings that are also among those that the demo indexes itself."""
        return [str(self.folder / name) for name in self._examples[:count].to_pylist()]


def _painted() -> Path:
    folder = _cached("synthetic")
    if not (folder / MANIFEST).is_file():
        logger.info("No dataset or index is given, so a synthetic gallery is painted.")
        with tempfile.TemporaryDirectory() as drafts:
            gallery = write_gallery(drafts, paintings=_PAINTED, size=_PAINTED_SIZE)
            prepare(gallery.csvs, gallery.images, folder, synthetic=True)
    return folder


def _cached(*key: object) -> Path:
    return cache_dir("demo").resolve() / hashlib.sha256(json.dumps([__version__, key]).encode()).hexdigest()[:16]


def _listing(folder: Path) -> list[tuple[str, int, int]]:
    return [
        (str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in filter(Path.exists, find_images([folder]))
    ]


def _index(source: Path, place: Path, limit: int | None, classifier: str | None) -> Index:
    if (place / INDEX_MANIFEST).is_file():
        return Index(place)
    return build_index(source, place, limit=limit, classifier=classifier)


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
