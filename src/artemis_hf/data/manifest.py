"""The file that marks a folder as a prepared dataset and says what it holds."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from artemis_hf.data.subsets import PAINTINGS, SUBSETS
from artemis_hf.errors import InputError
from artemis_hf.storage import write_json

FORMAT_VERSION = 1
MANIFEST = "artemis-dataset.json"


class DamagedDatasetError(InputError):
    def __init__(self, message: str) -> None:
        super().__init__(f"{message} Restore the folder, or run `artemis-hf prepare` again.")


@dataclass(frozen=True)
class Shard:
    """The Parquet file of one split of one subset."""

    file: str
    rows: int
    sha256: str

    def __post_init__(self) -> None:
        if Path(self.file).name != self.file or not isinstance(self.rows, int):
            raise ValueError(f"bad entry for {self.file!r}")


@dataclass(frozen=True)
class Manifest:
    fingerprint: str
    synthetic: bool
    seed: int
    trim_combined: bool
    shards: dict[str, dict[str, Shard]]
    """By subset, `paintings` included, and then by split."""

    @property
    def subsets(self) -> tuple[str, ...]:
        """The annotation subsets, the default first."""
        return tuple(subset for subset in SUBSETS if subset in self.shards)

    def count(self, subset: str) -> int:
        return sum(shard.rows for shard in self.shards[subset].values())

    def usage_note(self, subset: str) -> str:
        used, total = self.count(subset), self.count("full")
        if used == total:
            return f"Subset {subset} uses all {total:,} rows."
        return f"Subset {subset} uses {used:,} of the {total:,} rows; --subset full uses all."

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            cause = "is not a dataset prepared by artemis-hf" if folder.exists() else "does not exist"
            raise InputError(
                f"{folder} {cause}. Make one with `artemis-hf prepare CSV... --images DIR`, "
                "or run `artemis-hf quickstart` for a synthetic one."
            )
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
            version = content["format_version"]
            if version <= FORMAT_VERSION:
                shards = {
                    subset: {split: Shard(**shard) for split, shard in splits.items()}
                    for subset, splits in content["shards"].items()
                }
                if not (shards["full"] and shards[PAINTINGS]):
                    raise ValueError("it lists no rows")
                return cls(
                    content["fingerprint"], content["synthetic"], content["seed"], content["trim_combined"], shards
                )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedDatasetError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
        raise InputError(
            f"{folder} has dataset format {version}, and this artemis-hf reads up to {FORMAT_VERSION}. "
            "Upgrade artemis-hf."
        )
