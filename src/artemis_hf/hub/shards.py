"""The files of an exported dataset or index: its tables as they are, and its images in Parquet shards."""

import hashlib
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from huggingface_hub import DatasetCard

from artemis_hf.data import PreparedDataset
from artemis_hf.data.builder import image_features
from artemis_hf.data.image_shards import (
    PACKING_LIST,
    SHARD_FOLDER,
    PackingList,
    cut_into_shards,
    image_names,
    write_shard,
)
from artemis_hf.data.prepared import MANIFEST, Manifest
from artemis_hf.data.splits import PAINTINGS
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError

Files = dict[str, Path | str | Callable[[Path], None]]
"""By path in the repository: a file to copy, text, or a function that writes the file."""

CARD = "README.md"
SHARDS = f"{SHARD_FOLDER}/*/*-of-{'?' * 5}-{'?' * 8}.parquet"
_ABOUT_MOVING = re.compile(r"`datasets` caches the images' absolute paths\..*?\n\n", re.DOTALL)
_ABOUT_STREAMING = (
    "Each row holds its images, so a whole subset takes far more room than its paintings do. With `streaming=True`\n"
    "nothing is stored. artemis-hf's commands take a downloaded copy of this repository as `--dataset`.\n\n"
)


def dataset_files(source: Path, repo_id: str | None) -> Files:
    """Each split of each subset is a run of shards, with the rows and the order of the prepared folder."""
    data, manifest = PreparedDataset(source), Manifest.read(source)
    files: Files = {}
    shards_of: dict[str, list[str]] = {}  # by a table's hash: splits with the same rows share their shards
    configs, named = [], set()
    for subset, tables in manifest.shards.items():
        data_files = []
        for split, table in tables.items():
            if table.sha256 not in shards_of:
                rows = data.paintings(split) if subset == PAINTINGS else data.rows(subset, split)
                shards = _shards(f"{subset}/{split}", table.sha256, rows, data.folder, data.emotions)
                shards_of[table.sha256] = list(shards)
                files |= shards
                named |= image_names(rows)
            data_files.append({"split": split, "path": list(shards_of[table.sha256])})
        default = {"default": True} if subset == data.default_subset else {}
        configs.append({"config_name": subset, **default, "data_files": data_files})

    anchors_only = _bare_images(sorted(named - image_names(data.paintings())), data.folder)
    image_shards = [name for table in manifest.shards[PAINTINGS].values() for name in shards_of[table.sha256]]
    own = [MANIFEST, *(table.file for tables in manifest.shards.values() for table in tables.values())]
    listed = _as_they_are(data.folder, own, [*image_shards, *anchors_only])
    return files | anchors_only | listed | {CARD: _card(source, configs, repo_id)}


def index_files(folder: Path, own: Sequence[str], paintings: pa.Table) -> Files:
    shards = _bare_images(sorted(image_names(paintings)), folder)
    return shards | _as_they_are(folder, own, list(shards))


def _shards(name: str, sha256: str, rows: pa.Table, folder: Path, emotions: EmotionSet) -> Files:
    """The hash is in the names because the `datasets` cache notices new names, not new content."""
    schema, parts = image_features(rows.schema, emotions).arrow_schema, cut_into_shards(rows, folder)
    return {
        f"{SHARD_FOLDER}/{name}-{number:05}-of-{len(parts):05}-{sha256[:8]}.parquet": partial(
            write_shard, part, schema, folder
        )
        for number, part in enumerate(parts)
    }


def _bare_images(names: list[str], folder: Path) -> Files:
    if not names:
        return {}
    sha256 = hashlib.sha256("".join(names).encode()).hexdigest()
    return _shards("images/images", sha256, pa.table({"file_name": names}), folder, ARTEMIS_EMOTIONS)


def _as_they_are(folder: Path, names: Sequence[str], image_shards: Sequence[str]) -> Files:
    packing_list = PackingList.of(folder, names, image_shards).model_dump_json(indent=2) + "\n"
    return {PACKING_LIST: packing_list, **{name: folder / name for name in names}}


def read_card(folder: Path) -> str:
    if not (folder / CARD).is_file():
        raise InputError(f"{folder / CARD} is missing. Restore it, or make its folder again.")
    return (folder / CARD).read_text(encoding="utf-8-sig")


def _card(folder: Path, configs: list[dict[str, Any]], repo_id: str | None) -> str:
    card = DatasetCard(read_card(folder))
    card.data["configs"] = configs
    card.text = _ABOUT_MOVING.sub(_ABOUT_STREAMING, card.text)
    if repo_id:
        card.text = re.sub(r'load_dataset\("[^"]+"', f'load_dataset("{repo_id}"', card.text)
    return card.content
