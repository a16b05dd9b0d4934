"""Read a prepared folder with pyarrow alone."""

import hashlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from artemis_hf.data.manifest import DamagedDatasetError, Manifest
from artemis_hf.data.subsets import PAINTINGS
from artemis_hf.errors import InputError


class PreparedDataset:
    """A folder written by `prepare`. Wherever a subset is asked for, `None` means the default one.

    Attributes:
        subsets: The annotation subsets that have rows. `full` is always among them.
        synthetic: Whether the folder was made from the synthetic gallery.
        fingerprint: Changes when the rows, splits or images do, and not when the folder moves.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self._manifest = Manifest.read(self.folder)
        self.subsets: tuple[str, ...] = self._manifest.subsets
        self.default_subset: str = self.subsets[0]
        self.synthetic: bool = self._manifest.synthetic
        self.fingerprint: str = self._manifest.fingerprint
        for shards in self._manifest.shards.values():
            for shard in shards.values():
                if not (self.folder / shard.file).is_file():
                    raise DamagedDatasetError(f"{self.folder / shard.file} is missing.")

    def splits(self, subset: str | None = None) -> tuple[str, ...]:
        """The splits in which the subset has rows."""
        return tuple(self._manifest.shards[self._subset(subset)])

    def rows(self, subset: str | None, split: str) -> pa.Table:
        """One row per annotation, sorted by painting, source, emotion and utterance."""
        return self._read(self._subset(subset), split)

    def paintings(self, split: str | None = None) -> pa.Table:
        """One row per annotated painting of the split, or of all splits, sorted by `painting_id`."""
        splits = self._manifest.shards[PAINTINGS] if split is None else [split]
        return pa.concat_tables(self._read(PAINTINGS, each) for each in splits).sort_by("painting_id")

    def usage_note(self, subset: str | None = None) -> str:
        """A sentence on how many of the dataset's rows the subset uses."""
        return self._manifest.usage_note(self._subset(subset))

    def _subset(self, subset: str | None) -> str:
        if subset is not None and subset not in self.subsets:
            raise InputError(f"{self.folder} has no subset {subset!r}. Choose one of: {', '.join(self.subsets)}.")
        return subset or self.default_subset

    def _read(self, subset: str, split: str) -> pa.Table:
        shards = self._manifest.shards[subset]
        if split not in shards:
            raise InputError(
                f"{self.folder} has no split {split!r} in subset {subset}. Choose one of: {', '.join(shards)}."
            )
        path = self.folder / shards[split].file
        try:
            content = path.read_bytes()
        except OSError as error:
            raise DamagedDatasetError(f"Cannot read {path}: {error.strerror}.") from error
        if hashlib.sha256(content).hexdigest() != shards[split].sha256:
            raise DamagedDatasetError(f"{path} has changed since it was prepared.")
        return pq.ParquetFile(pa.BufferReader(content)).read().replace_schema_metadata()
