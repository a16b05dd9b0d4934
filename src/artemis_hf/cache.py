"""Results of slow models, kept on disk. A key is the content of all that its value depends on."""

import hashlib
import io
import json
import os
import sqlite3
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import atomic_file, remove_abandoned_drafts

if TYPE_CHECKING:
    from torch import Tensor

_VERSION = 2


def cache_dir(name: str) -> Path:
    """A sub-folder of `$ARTEMIS_HF_CACHE`, by default `~/.cache/artemis-hf`. It may be deleted at any time."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("ARTEMIS_HF_CACHE") or user_cache / "artemis-hf") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def weights_digest(weights: Mapping[str, "Tensor"]) -> str:
    """A hash of every name, type, shape and value in a `state_dict`."""
    import torch  # reading data and scoring n-grams use this module too, and need no torch

    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """A hash of the files' contents, in their order."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def processor_digest(processor: Any) -> str:
    """A hash of all that a tokenizer or a processor saves: its vocabulary, rules, templates and image settings."""
    with tempfile.TemporaryDirectory() as folder:
        processor.save_pretrained(Path(folder))
        return files_digest(sorted(filter(Path.is_file, Path(folder).rglob("*"))))


class DiskCache:
    """Small results, such as captions. `identity` is all that they depend on but their keys. Processes share it."""

    def __init__(self, *identity: Any) -> None:
        digest = hashlib.sha256(json.dumps([_VERSION, *identity], sort_keys=True, default=str).encode())
        self.path = cache_dir("results") / f"{digest.hexdigest()[:24]}.sqlite"

    def read(self, keys: Iterable[str]) -> dict[str, bytes]:
        """Those that it holds."""
        with self._database() as database:
            rows = (database.execute("SELECT * FROM results WHERE key = ?", [key]).fetchone() for key in keys)
            return dict(row for row in rows if row is not None)

    def write(self, results: Mapping[str, bytes]) -> None:
        with self._database() as database:
            database.executemany("REPLACE INTO results VALUES (?, ?)", results.items())

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def arrays(
        self, keys: list[str], compute: Callable[[list[str]], Iterable[np.ndarray]], size: int, title: str
    ) -> list[np.ndarray]:
        """An array for each key. `compute` gets the new keys once each, `size` at a time, the shortest first."""
        known = self.read(set(keys))
        missing = sorted(set(keys) - known.keys(), key=lambda key: (len(key), key))
        for start in tqdm(range(0, len(missing), size), title, unit="batch", leave=False, disable=not missing or None):
            batch = missing[start : start + size]
            fresh = dict(zip(batch, map(_packed, compute(batch)), strict=True))
            self.write(fresh)
            known |= fresh
        arrays = {key: np.load(io.BytesIO(content)) for key, content in known.items()}
        return [arrays[key] for key in keys]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, result BLOB)")
                yield database
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot use the cache {self.path}: {one_line(error)} Delete it, or make room.") from error


class _Shard(NamedTuple):
    path: Path
    start: int  # of its first row, in bytes
    row_shape: tuple[int, ...]
    dtype: np.dtype


class FeatureCache:
    """One encoder's outputs, by image. A folder of shards, each `NAME.npy` with its image hashes in `NAME.keys`.

    Shards never change and the keys are written last, so several processes can add to the folder at once, and one
    that is killed leaves nothing half visible. A damaged shard is dropped, and its images count as missing again.
    No file stays open: a full dataset has more shards than macOS lets a process hold.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[str, tuple[_Shard, int]] = {}
        self._opened: set[str] = set()
        remove_abandoned_drafts(folder)
        self.refresh()

    def refresh(self) -> None:
        """Take in the shards that other processes have added."""
        for listing in sorted(self.folder.glob("*.keys")):
            if listing.stem not in self._opened:
                self._open(listing)

    def add(self, keys: Sequence[str], features: np.ndarray) -> None:
        listing = self.folder / f"{uuid.uuid4().hex}.keys"
        content = io.BytesIO()
        np.save(content, np.ascontiguousarray(features))  # to a file, NumPy would not say that the disk is full
        with atomic_file(listing.with_suffix(".npy")) as draft:
            draft.write_bytes(content.getbuffer())
        with atomic_file(listing) as draft:
            draft.write_text("\n".join(keys), encoding="ascii")
        self._open(listing)

    def get(self, keys: Sequence[str]) -> np.ndarray:
        """[images, vectors, size]"""
        wanted = defaultdict(list)
        for place, (shard, row) in enumerate(map(self._places.__getitem__, keys)):
            wanted[shard].append((place, row))
        first = next(iter(wanted))
        features = np.empty((len(keys), *first.row_shape), first.dtype)
        for shard, rows in wanted.items():
            with shard.path.open("rb") as file:
                for place, row in rows:
                    file.seek(shard.start + row * features[place].nbytes)
                    if file.readinto(features[place].data) < features[place].nbytes:
                        raise InputError(f"The cache file {shard.path} was cut short. Run the command again.")
        return features

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Data-loader workers read the listings themselves."""
        return FeatureCache, (self.folder,)

    def _open(self, listing: Path) -> None:
        try:
            keys = listing.read_text(encoding="ascii").split()
            rows = np.load(path := listing.with_suffix(".npy"), mmap_mode="r")
            if not rows.flags.c_contiguous:
                raise ValueError("An image's values are not together.")
            shard = _Shard(path, rows.offset, rows.shape[1:], rows.dtype)
            places = {key: (shard, row) for key, row in zip(keys, range(len(rows)), strict=True)}
        except (FileNotFoundError, ValueError, EOFError):
            rows = None  # Windows cannot delete a mapped file
            listing.unlink(missing_ok=True)
            listing.with_suffix(".npy").unlink(missing_ok=True)
            return
        self._places |= {key: place for key, place in places.items() if key not in self._places}
        self._opened.add(listing.stem)


def _packed(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()
