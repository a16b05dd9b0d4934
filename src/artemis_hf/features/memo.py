"""Small results of slow models, such as captions and their vectors, kept on disk by key."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import cache_dir

_VERSION = 1


class Memo:
    """The results of one model, which `identity` must tell from any other. Several processes can share them."""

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


def weights_digest(model: Any) -> str:
    """A model's name does not tell one training from the next."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _packed(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()
