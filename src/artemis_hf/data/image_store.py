"""Store each image once, as a small plain JPEG named after its content."""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PIL import ExifTags, Image
from tqdm.auto import tqdm

from artemis_hf.data.images import opened, upright_rgb
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_file

IMAGE_FOLDER = "images"
MAX_SIDE = 600
STORED_NAME = re.compile(r"[0-9a-f]{2}/[0-9a-f]{24}\.jpg")

_MAX_THREADS = 8
_BATCH = 512


@dataclass(frozen=True, slots=True)
class StoredJpeg:
    sha256: str

    @property
    def file_name(self) -> str:
        """Relative to the dataset's folder. Sub-folders keep each under the Hub's 10,000 files."""
        return f"{IMAGE_FOLDER}/{self.sha256[:2]}/{self.sha256[:24]}.jpg"


def store_images(sources: Sequence[Path], folder: Path) -> tuple[dict[Path, StoredJpeg], dict[Path, str]]:
    """The images now stored under `folder`, and for each of the others why it cannot be read."""
    stored: dict[Path, StoredJpeg] = {}
    broken: dict[Path, str] = {}
    with (
        ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool,
        tqdm(total=len(sources), desc="Storing images", unit=" images", disable=None, leave=False) as progress,
    ):
        # In batches, so that an interrupt or a full disk does not wait for every queued image.
        for start in range(0, len(sources), _BATCH):
            batch = sources[start : start + _BATCH]
            for source, result in zip(batch, pool.map(partial(_store, folder=folder), batch), strict=True):
                if isinstance(result, StoredJpeg):
                    stored[source] = result
                else:
                    broken[source] = result
                progress.update()
    return stored, broken


def share_images(file_names: Iterable[str], source: Path, target: Path) -> None:
    """Give another folder the same stored images: by hard links, which take no space, where the disk has them."""
    for name in dict.fromkeys(file_names):
        if not is_stored_name(name) or not (source / name).is_file():
            raise InputError(f"{source} is damaged: it lacks the image {name}. Restore it, or make it again.")
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            (target / name).hardlink_to((source / name).resolve())
        except OSError:
            shutil.copyfile(source / name, target / name)


def is_stored_name(file_name: str) -> bool:
    folder, _, name = file_name.partition("/")
    return folder == IMAGE_FOLDER and STORED_NAME.fullmatch(name) is not None


def _store(source: Path, folder: Path) -> StoredJpeg | str:
    try:
        content = plain_jpeg(source)
    except InputError as error:
        return str(error)
    image = StoredJpeg(hashlib.sha256(content).hexdigest())
    with atomic_file(folder / image.file_name) as draft:
        draft.write_bytes(content)
    return image


def plain_jpeg(source: Path) -> bytes:
    """The content under which an image is stored."""
    with opened(source) as image:
        if _is_plain(image):
            image.load()
            return source.read_bytes()
        # A large JPEG decodes several times faster at a reduced size.
        scale = min(1, 2 * MAX_SIDE / max(image.size))
        image.draft(None, (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
        picture = upright_rgb(image)
    picture.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=95)
    return content.getvalue()


def _is_plain(image: Image.Image) -> bool:
    if (image.format, image.mode) != ("JPEG", "RGB") or max(image.size) > MAX_SIDE:
        return False
    return image.getexif().get(ExifTags.Base.Orientation, 1) == 1
