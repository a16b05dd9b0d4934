"""A store of one encoder's outputs, found by the hash of the image's content."""

import io
import uuid
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_file, remove_abandoned_drafts


class _Shard(NamedTuple):
    path: Path
    start: int  # of its first row, in bytes
    row_shape: tuple[int, ...]
    dtype: np.dtype


class FeatureCache:
    """A folder of shards, each `NAME.npy` with its image hashes in `NAME.keys`.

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
