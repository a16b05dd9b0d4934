"""Stored images inside Parquet shards, as the Hub wants them, and back again as files for our commands."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from pydantic import BaseModel, StringConstraints, ValidationError
from tqdm.auto import tqdm

from artemis_hf.cache import cache_dir
from artemis_hf.data.image_store import IMAGE_FOLDER, StoredJpeg, is_stored_name
from artemis_hf.data.images import strip_jpeg
from artemis_hf.data.tables import distinct
from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import atomic_folder, require_format

PACKING_LIST, SHARD_FOLDER = "artemis-export.json", "data"
IMAGE_COLUMNS = {"file_name": "image", "anchor_image_file_name": "anchor_image"}
"""What a column of file names is called once it holds the images."""

FORMAT_VERSION = 2
SHARD_BYTES = 500 * 2**20
_GROUP_ROWS = 100  # a stream, and the Hub's viewer, fetch a whole group for one row
_DICTIONARY_BYTES = 2**30  # a group's repeated images are stored once, as long as its dictionary has room
_AGAIN = "Download or export it again."
logger = logging.getLogger(__name__)


class PackingList(BaseModel, frozen=True):
    """The file that marks an exported dataset or index."""

    format_version: int = FORMAT_VERSION
    files: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")], str]
    """The SHA-256 of each file that was exported as it is."""
    image_shards: list[Annotated[str, StringConstraints(pattern=rf"^{SHARD_FOLDER}/\w+/\w[\w.-]*$")]]
    """Together, their `image` columns hold every image."""
    untagged: dict[str, str] = {}
    """Version 0.1 named some images by their content with its tags. These are their names without."""


def packing_list(folder: Path, files: Sequence[str], image_shards: list[str], images: Iterable[str]) -> str:
    hashes = {name: _sha256(folder / name) for name in files}
    now = {name: _name_of(_published(folder, name)) for name in sorted(images)}
    untagged = {name: new for name, new in now.items() if new != name}
    return PackingList(files=hashes, image_shards=image_shards, untagged=untagged).model_dump_json(indent=2) + "\n"


def cut_into_shards(rows: pa.Table, folder: Path) -> list[pa.Table]:
    """Runs of rows whose images, which are in `folder`, take about `SHARD_BYTES`."""
    sizes = {name: _stored(folder, name).stat().st_size for name in image_names(rows)}
    starts, taken = [0], 0
    for start in range(0, len(rows), _GROUP_ROWS):
        size = sum(sizes[name] for name in image_names(rows.slice(start, _GROUP_ROWS)))
        if taken and taken + size > SHARD_BYTES:
            starts.append(start)
            taken = 0
        taken += size
    return [rows.slice(start, end - start) for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]


def image_names(rows: pa.Table) -> set[str]:
    return {name for column in IMAGE_COLUMNS if column in rows.column_names for name in distinct(rows[column])}


def write_shard(rows: pa.Table, schema: pa.Schema, folder: Path, target: Path) -> None:
    """`schema` is that of the rows with images in place of file names. One group is in memory at a time."""
    with pq.ParquetWriter(target, schema, dictionary_pagesize_limit=_DICTIONARY_BYTES) as writer:
        for start in range(0, len(rows), _GROUP_ROWS):
            group = rows.slice(start, _GROUP_ROWS)
            images = {name: {"bytes": _published(folder, name), "path": name} for name in image_names(group)}
            columns = [
                pa.array(map(images.get, group[name].to_pylist()), field.type) if name in IMAGE_COLUMNS else group[name]
                for name, field in zip(group.column_names, schema, strict=True)
            ]
            writer.write_table(pa.table(columns, schema=schema))


def unpacked(folder: Path) -> Path:
    """The folder itself, or for an export, a copy in the cache that has its images as files. That is made once."""
    if not (folder / PACKING_LIST).is_file() or (folder / IMAGE_FOLDER).is_dir():
        return folder
    listed = _read_list(folder / PACKING_LIST)
    place = cache_dir("exports") / hashlib.sha256(listed.model_dump_json().encode()).hexdigest()[:16]
    copy = place / folder.resolve().name  # cards and reports call a dataset by its folder
    with FileLock(place.with_suffix(".lock")):  # each process of a training run asks
        if not (copy / IMAGE_FOLDER).is_dir():
            logger.info(f"Unpacking the images of {folder} into {copy}, once.")
            with atomic_folder(copy, ["*"]) as draft:
                _copy_files(listed.files, folder, draft)
                for shard in tqdm(listed.image_shards, desc="Unpacking", unit=" shards", leave=False, disable=None):
                    for name, content in _read_images(existing(folder / shard), listed.untagged):
                        (draft / name).parent.mkdir(parents=True, exist_ok=True)
                        (draft / name).write_bytes(content)
    return copy


def _read_list(path: Path) -> PackingList:
    try:
        content = json.loads(path.read_bytes())
        require_format(path, content["format_version"], FORMAT_VERSION)
        return PackingList.model_validate(content)
    except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)} {_AGAIN}") from error


def _copy_files(hashes: Mapping[str, str], source: Path, target: Path) -> None:
    for name, sha256 in hashes.items():
        # Git and editors may change the line ends of JSON, which its reader checks anyway.
        if _sha256(source / name) != sha256 and not name.endswith(".json"):
            raise InputError(f"{source / name} has changed since it was exported. {_AGAIN}")
        shutil.copyfile(source / name, target / name)


def _read_images(shard: Path, untagged: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    """Each name is checked against its content, and its form, so a shard cannot choose where anything is written."""
    try:
        with pq.ParquetFile(shard) as file:
            for group in range(file.num_row_groups):
                for image in file.read_row_group(group, columns=["image"])["image"].to_pylist():
                    name = image["path"]
                    if not is_stored_name(name) or _name_of(image["bytes"]) != untagged.get(name, name):
                        raise ValueError(f"The image {name} has changed.")
                    yield name, image["bytes"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{shard} is damaged: {one_line(error)} {_AGAIN}") from error


def _published(folder: Path, name: str) -> bytes:
    return strip_jpeg(_stored(folder, name).read_bytes())


def _name_of(content: bytes) -> str:
    return StoredJpeg(hashlib.sha256(content).hexdigest()).file_name


def _stored(folder: Path, name: str) -> Path:
    if not is_stored_name(name):
        raise InputError(f"{folder} names an image outside its folder. Make it again.")
    return existing(folder / name)


def existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} is missing. Restore it, or make or download its folder again.")
    return path


def _sha256(path: Path) -> str:
    with existing(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
