"""What can be indexed: a prepared dataset, a folder of images, or a streamed `datasets` dataset."""

import hashlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from artemis_hf.data import PreparedDataset
from artemis_hf.data.contents import count_votes
from artemis_hf.data.image_store import PICTURE_COLUMNS, share_images, store_folder, store_named, users_files
from artemis_hf.data.images import EXTENSIONS
from artemis_hf.data.prepared import MANIFEST
from artemis_hf.emotions import EmotionSet
from artemis_hf.errors import InputError, one_line

logger = logging.getLogger(__name__)

STREAMED_IMAGES = 1000
_DATASET_FILES = (".parquet", ".arrow", ".tar")


@dataclass(frozen=True)
class Source:
    """`paintings` has the `PICTURE_COLUMNS`, and if people gave labels from some `emotions`, also those."""

    paintings: pa.Table
    emotions: EmotionSet | None = None
    synthetic: bool = False


def read_source(source: str | Path, store: Path, subset: str | None, split: str | None, limit: int | None) -> Source:
    """List the paintings, and put their images under `store`."""
    folder = Path(source).expanduser()
    if (folder / MANIFEST).is_file():
        return _prepared(PreparedDataset(folder), store, subset or "full", split, limit)
    if folder.is_dir() and not _holds_packed_images(folder):
        if subset or split:
            raise InputError(f"{folder} is a folder of images, with no subsets or splits. Leave those options out.")
        return Source(store_folder(folder, store, limit))
    if folder.is_file() or (not folder.exists() and (folder.is_absolute() or len(folder.parts) != 2)):
        raise InputError(f"{folder} is not a folder. Give a dataset's folder, a folder of images, or a Hub id.")
    with tempfile.TemporaryDirectory() as downloads:
        name = str(folder) if folder.exists() else str(source)
        files = dict(_stream(name, subset, split, limit or STREAMED_IMAGES, Path(downloads)))
        return Source(store_named(files, store, name))


def seeded_order(names: Sequence[str]) -> list[int]:
    """The rows in a shuffled order that follows from the names alone."""
    return sorted(range(len(names)), key=lambda row: hashlib.sha256(names[row].encode()).digest())


def _holds_packed_images(folder: Path) -> bool:
    kinds = {path.suffix.lower() for path in users_files(folder, folder.rglob("*"))}
    return kinds.isdisjoint(EXTENSIONS) and not kinds.isdisjoint(_DATASET_FILES)


def _prepared(dataset: PreparedDataset, store: Path, subset: str, split: str | None, limit: int | None) -> Source:
    rows = pa.concat_tables(dataset.rows(subset, each) for each in ([split] if split else dataset.splits(subset)))
    names, votes = count_votes(rows, known := dataset.emotions)
    kept = sorted(seeded_order(names)[:limit])  # they are sorted by style, so the first ones would all be alike
    names, votes = [names[row] for row in kept], votes[kept]
    paintings = dataset.paintings().select(PICTURE_COLUMNS)
    paintings = paintings.take(pc.index_in(pa.array(names), paintings["painting_id"]))
    share_images(paintings["file_name"].to_pylist(), dataset.folder, store)

    scores = [known.score(counts) for counts in votes.tolist()]
    emotions = [known.typical(*pair) for pair in zip(votes.tolist(), scores, strict=True)]
    columns = (rows[name].to_pylist() for name in ("painting_id", "emotion", "utterance"))
    said = {(name, known.names[emotion]): text for name, emotion, text in zip(*columns, strict=True)}
    explanations = [said[pair] for pair in zip(names, emotions, strict=True)]
    labels = {"score": scores, "emotion": emotions, "emotion_counts": votes.tolist(), "explanation": explanations}
    for name, values in labels.items():
        paintings = paintings.append_column(name, pa.array(values))
    return Source(paintings, known, dataset.synthetic)


def _stream(name: str, subset: str | None, split: str | None, limit: int, into: Path) -> Iterator[tuple[str, Path]]:
    """Each image as a file, under the name SPLIT/ROW. Decoding is left to our reader, which skips broken ones."""
    import datasets

    try:
        splits = datasets.load_dataset(name, subset, streaming=True)
        split = split or ("train" if "train" in splits else next(iter(splits)))
        if split not in splits:
            raise ValueError(f"Its splits are {', '.join(splits)}.")
        stream = splits[split]
        kinds: Any = stream.features or next(iter(stream), {})
        column = next((key for key, kind in kinds.items() if isinstance(kind, datasets.Image | Image.Image)), None)
        if column is None:
            raise ValueError("It has no image column.")
        logger.info(f"Streaming up to {limit:,} images of {name}, {split}.")
        if stream.features:
            stream = stream.decode(False)
        for number, row in enumerate(islice(stream.select_columns([column]), limit)):
            if row[column] is not None:
                yield f"{split}/{number}", _as_file(row[column], into / str(number))
    except (OSError, ValueError, KeyError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(
            f"Cannot stream the dataset {name!r}: {one_line(error)} Give a folder, or a Hub id while online."
        ) from error


def _as_file(image: Any, path: Path) -> Path:
    import fsspec

    if isinstance(image, Image.Image):
        image.save(path, "TIFF")
    elif image["bytes"] is not None:
        path.write_bytes(image["bytes"])
    else:
        with fsspec.open(image["path"]) as file:
            path.write_bytes(file.read())
    return path
