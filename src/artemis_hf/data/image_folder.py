"""Store images that have no annotations yet, under their file names."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from artemis_hf.data.image_store import store_images
from artemis_hf.data.images import find_images
from artemis_hf.data.names import readable
from artemis_hf.errors import InputError

logger = logging.getLogger(__name__)

PICTURE_COLUMNS = ["painting_id", "art_style", "painting", "file_name", "image_sha256"]
_OUR_MARKERS = ("artemis-dataset.json", "artemis-index.json", "study.sqlite")


def store_folder(folder: Path, store: Path, limit: int | None = None) -> pa.Table:
    """Each image is named by its path within `folder`, which `prepare` finds again."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a folder of images.")
    files = users_files(folder, find_images([folder]))[:limit]
    named = {unicodedata.normalize("NFC", readable(path.relative_to(folder).as_posix())): path for path in files}
    return store_named(named, store, str(folder))


def users_files(folder: Path, paths: Iterable[Path]) -> list[Path]:
    """Without hidden files, and those of a dataset, index or study that was made inside the folder."""
    ours = [marker.parent for name in _OUR_MARKERS for marker in folder.rglob(name) if marker.parent != folder]
    shown = (path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    return [path for path in shown if not any(map(path.is_relative_to, ours))]


def store_named(files: Mapping[str, Path], store: Path, source: str) -> pa.Table:
    """The `PICTURE_COLUMNS` of the files that can be read. Each of the others gets a warning."""
    stored, broken = store_images(list(files.values()), store)
    if not stored:
        raise InputError(f"{source} has no image that can be read. {next(iter(broken.values()), '')}".strip())
    for name, path in files.items():
        if path in broken:
            logger.warning(f"Skipped {name}: {readable(broken[path])}")
    images = {name: stored[path] for name, path in files.items() if path in stored}
    columns = (
        list(images),
        pa.nulls(len(images), pa.string()),
        list(images),
        [image.file_name for image in images.values()],
        [image.sha256 for image in images.values()],
    )
    return pa.table(dict(zip(PICTURE_COLUMNS, columns, strict=True)))
