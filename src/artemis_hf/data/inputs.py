"""The files and folders that a dataset is made from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from artemis_hf.data.images import find_images

Location = str | Path


@dataclass(frozen=True)
class Inputs:
    csvs: tuple[Path, ...]
    image_folders: tuple[Path, ...]
    splits: Path | None

    @classmethod
    def of(
        cls, csvs: Location | Sequence[Location], images: Location | Sequence[Location], splits: Location | None
    ) -> "Inputs":
        return cls(_paths(csvs), _paths(images), Path(splits).expanduser() if splits else None)

    @property
    def tables(self) -> tuple[Path, ...]:
        return (*self.csvs, self.splits) if self.splits else self.csvs

    def signature(self) -> str:
        """Changes when any of the files does. Missing ones are left for their readers to report."""
        folders = [folder for folder in self.image_folders if folder.is_dir()]
        digest = hashlib.sha256()
        for path in (*self.tables, *(find_images(folders) if folders else ())):
            if path.exists():
                status = path.stat()
                digest.update(repr((path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
        return digest.hexdigest()


def _paths(given: Location | Sequence[Location]) -> tuple[Path, ...]:
    return tuple(Path(path).expanduser() for path in ([given] if isinstance(given, Location) else given))
