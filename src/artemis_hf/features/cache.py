"""A memory-mapped store of one encoder's outputs, found by the hash of the image's content."""

import io
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from artemis_hf.storage import atomic_file, remove_abandoned_drafts


class FeatureCache:
    """A folder of shards, each `NAME.npy` with its image hashes in `NAME.keys`.

    Shards never change and the keys are written last, so several processes can add to the folder at once, and one
    that is killed leaves nothing half visible. A damaged shard is dropped, and its images count as missing again.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._places: dict[str, tuple[np.ndarray, int]] = {}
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
        np.save(content, features)  # to a file, NumPy would not say that the disk is full
        with atomic_file(listing.with_suffix(".npy")) as draft:
            draft.write_bytes(content.getbuffer())
        with atomic_file(listing) as draft:
            draft.write_text("\n".join(keys), encoding="ascii")
        self._open(listing)

    def get(self, keys: Sequence[str]) -> np.ndarray:
        """[images, vectors, size]"""
        return np.stack([shard[row] for shard, row in map(self._places.__getitem__, keys)])

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Data-loader workers map the files again rather than receive their content."""
        return FeatureCache, (self.folder,)

    def _open(self, listing: Path) -> None:
        try:
            keys = listing.read_text(encoding="ascii").split()
            shard = np.load(listing.with_suffix(".npy"), mmap_mode="r")
            places = {key: (shard, row) for key, row in zip(keys, range(len(shard)), strict=True)}
        except (FileNotFoundError, ValueError, EOFError):
            listing.unlink(missing_ok=True)
            listing.with_suffix(".npy").unlink(missing_ok=True)
            return
        self._places = places | self._places
        self._opened.add(listing.stem)
