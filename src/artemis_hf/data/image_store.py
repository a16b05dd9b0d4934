"""Store each image once, as a small plain JPEG named after its content."""

import hashlib
import logging
import os
import re
import shutil
import unicodedata
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
from tqdm.contrib.concurrent import thread_map

from artemis_hf.data.images import find_images, strip_jpeg, without_tags
from artemis_hf.data.names import readable
from artemis_hf.errors import InputError

IMAGE_FOLDER = "images"
MAX_SIDE = 600
STORED_NAME = re.compile(r"[0-9a-f]{2}/[0-9a-f]{24}\.jpg")

_MAX_THREADS = 8
logger = logging.getLogger(__name__)

PICTURE_COLUMNS = ["painting_id", "art_style", "painting", "file_name", "image_sha256"]
_OUR_MARKERS = ("artemis-dataset.json", "artemis-index.json", "study.sqlite")


@dataclass(frozen=True, slots=True)
class StoredJpeg:
    sha256: str

    @property
    def file_name(self) -> str:
        """Relative to the dataset's folder. Sub-folders keep each under the Hub's 10,000 files."""
        return f"{IMAGE_FOLDER}/{self.sha256[:2]}/{self.sha256[:24]}.jpg"


def store_images(sources: Sequence[Path], folder: Path) -> tuple[dict[Path, StoredJpeg], dict[Path, str]]:
    """The images now stored under `folder`, and for each of the others why it cannot be read."""
    progress = {"desc": "Storing images", "unit": " images", "disable": None, "leave": False}
    threads = min(_MAX_THREADS, os.cpu_count() or 1)
    results = thread_map(partial(_store, folder=folder), sources, max_workers=threads, **progress)
    outcomes = dict(zip(sources, results, strict=True))
    stored = {source: outcome for source, outcome in outcomes.items() if isinstance(outcome, StoredJpeg)}
    return stored, {source: outcome for source, outcome in outcomes.items() if isinstance(outcome, str)}


def share_images(file_names: Iterable[str], source: Path, target: Path) -> None:
    """Give another folder the same stored images: by hard links, which take no space, where the disk has them."""
    for name in dict.fromkeys(file_names):
        if not is_stored_name(name) or not (source / name).is_file():
            raise InputError(f"{source} is damaged: it lacks the image {name}. Restore it, or make it again.")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        content = (source / name).read_bytes()
        if (stripped := strip_jpeg(content)) == content:  # version 0.1 left the tags in small pictures
            with suppress(OSError):
                (target / name).hardlink_to((source / name).resolve())
        if not (target / name).exists():
            (target / name).write_bytes(stripped)


def is_stored_name(file_name: str) -> bool:
    folder, _, name = file_name.partition("/")
    return folder == IMAGE_FOLDER and STORED_NAME.fullmatch(name) is not None


def _store(source: Path, folder: Path) -> StoredJpeg | str:
    try:
        content = plain_jpeg(source)
    except InputError as error:
        return str(error)
    image = StoredJpeg(hashlib.sha256(content).hexdigest())
    # Not with `atomic_file`, whose lock would add a minute for the images of ArtEmis.
    path = folder / image.file_name
    path.parent.mkdir(parents=True, exist_ok=True)
    (draft := path.with_name(f".{uuid.uuid4().hex}.partial")).write_bytes(content)
    try:
        draft.replace(path)
    except PermissionError:  # on Windows, when another thread is storing a copy of the same image
        draft.unlink()
        if not path.is_file():
            raise
    return image


def plain_jpeg(source: Path) -> bytes:
    """The content under which an image is stored."""
    return without_tags(source, MAX_SIDE)


def store_folder(folder: Path, store: Path, limit: int | None = None) -> pa.Table:
    """Store images with no annotations yet, each named by its path within `folder`, which `prepare` finds again."""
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


def carry_over(old: Path, new: Path, ours: re.Pattern[str]) -> None:
    """Keep what a user has put among generated images: the files whose relative path does not match `ours`."""
    for path in old.rglob("*"):
        relative = path.relative_to(old)
        if not ours.fullmatch(relative.as_posix()) and (path.is_symlink() or path.is_file()):
            (new / relative).parent.mkdir(parents=True, exist_ok=True)
            if not (new / relative).exists():
                shutil.copy2(path, new / relative, follow_symlinks=False)
