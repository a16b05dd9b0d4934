"""A prepared folder: the manifest that says what it holds, and its rows, read with pyarrow alone."""

import hashlib
import json
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, Field, ValidationError

from artemis_hf.data.contents import PAINTINGS, SUBSETS
from artemis_hf.data.image_shards import unpacked
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError, one_line
from artemis_hf.languages import language_code, select_language
from artemis_hf.storage import finish_swaps, require_format

FORMAT_VERSION = 3
MANIFEST = "artemis-dataset.json"


class DamagedDatasetError(InputError):
    def __init__(self, message: str) -> None:
        super().__init__(f"{message} Restore the folder, or run `artemis-hf prepare` again.")


class Shard(BaseModel, frozen=True, strict=True):
    """The Parquet file of one split of one subset."""

    file: str = Field(pattern=r"^[\w.-]+$")
    rows: int
    sha256: str


class Manifest(BaseModel, frozen=True):
    """The file that marks a folder as a prepared dataset."""

    format_version: int
    fingerprint: str
    synthetic: bool
    seed: int
    trim_combined: bool
    shards: dict[str, dict[str, Shard]]
    """By subset, `paintings` included, and then by split."""
    emotions: dict[str, str] = ARTEMIS_EMOTIONS.as_dict()
    """Each name's sentiment. Format 1 has the ArtEmis set, and no languages."""
    languages: dict[str, int] = {}
    from_artemis: bool | None = None
    """Formats 1 and 2 lack this field and those below."""
    default_subset: str | None = None
    sources: list[str] = []
    """Hashes of where the files and folders that it was made from are, as seen from its own folder."""

    @property
    def subsets(self) -> tuple[str, ...]:
        return tuple(subset for subset in SUBSETS if subset in self.shards)

    @property
    def default(self) -> str:
        return self.default_subset or self.subsets[0]

    def count(self, subset: str) -> int:
        return sum(shard.rows for shard in self.shards[subset].values())

    def usage_note(self, subset: str) -> str:
        used, total = self.count(subset), self.count("full")
        if used == total:
            return f"Subset {subset} uses all {total:,} rows."
        return f"Subset {subset} uses {used:,} of the {total:,} rows; --subset full uses all."

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        finish_swaps(folder)
        path = folder / MANIFEST
        if not path.is_file():
            cause = "is not a dataset prepared by artemis-hf" if folder.exists() else "does not exist"
            raise InputError(
                f"{folder} {cause}. Make one with `artemis-hf prepare CSV... --images DIR`, "
                "or run `artemis-hf quickstart` for a synthetic one."
            )
        try:
            content = json.loads(path.read_bytes())
            require_format(path, content["format_version"], FORMAT_VERSION)
            manifest = cls.model_validate(content)
            if not (manifest.shards["full"] and manifest.shards[PAINTINGS] and manifest.shards[manifest.default]):
                raise KeyError("it lists no rows")
        except (OSError, json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError) as error:
            raise DamagedDatasetError(f"{path} is damaged: {one_line(error)}") from error
        return manifest


class PreparedDataset:
    """A folder written by `prepare` or `export`, read as Arrow tables.

    Attributes:
        folder (Path): What `file_name` is relative to. For an export, that is its unpacked copy in the cache.
        subsets: The annotation subsets that have rows. `full` is always among them.
        default_subset: `combined` where it keeps at least half of the first round. Otherwise, one that has every row.
        synthetic: Whether the folder was made from the synthetic gallery.
        fingerprint: A hash that changes when the rows, splits or images do, and not when the folder moves.
        emotions: The set that the ids in the `emotion` column refer to.
        languages: Those of the `language` column, as it spells them; only the chosen one if `language` is given.
        language: The code of the one language that `rows` gives, or `None` if it is unknown or there are several.

    Examples:
        ```python
        from artemis_hf.data import PreparedDataset

        data = PreparedDataset("artemis_v2")
        row = data.rows("full", "train").slice(0, 1).to_pylist()[0]
        print(data.folder / row["file_name"], data.emotions.parse(row["emotion"]), row["utterance"])
        ```
    """

    def __init__(self, folder: str | Path, language: str | None = None) -> None:
        """Open a dataset.

        Args:
            folder: The dataset's folder.
            language: Use only the rows in this language. If the dataset names no languages, this says which it is in.
        """
        self.folder = unpacked(Path(folder).expanduser())
        self._manifest = Manifest.read(self.folder)
        self.subsets: tuple[str, ...] = self._manifest.subsets
        self.default_subset: str = self._manifest.default
        self.synthetic: bool = self._manifest.synthetic
        self.fingerprint: str = self._manifest.fingerprint
        self.emotions: EmotionSet = EmotionSet.of(self._manifest.emotions)
        self.languages: tuple[str, ...] = tuple(self._manifest.languages)
        self._selects = False
        if language and self.languages:
            self.languages = tuple(select_language(language, self.languages, self.folder))
            chosen = sum(self._manifest.languages[name] for name in self.languages)
            self._selects = chosen < self._manifest.count("full")
        if self._selects:
            self.fingerprint = hashlib.sha256(repr((self.fingerprint, self.languages)).encode()).hexdigest()[:16]
        codes = {language_code(name) for name in ([language] if language else self.languages)}
        self.language: str | None = codes.pop() if len(codes) == 1 else None
        for shards in self._manifest.shards.values():
            for shard in shards.values():
                if not (self.folder / shard.file).is_file():
                    raise DamagedDatasetError(f"{self.folder / shard.file} is missing.")

    @cached_property
    def from_artemis(self) -> bool:
        """Whether any rows come from the ArtEmis files, whose terms then apply to the dataset."""
        if self._manifest.from_artemis is not None:
            return self._manifest.from_artemis
        # Version 0.1 did not record it. ArtEmis has its nine emotions, and a style for each painting.
        styles = self.paintings()["art_style"]
        return not self.synthetic and self.emotions == ARTEMIS_EMOTIONS and styles.null_count < len(styles)

    def splits(self, subset: str | None = None) -> tuple[str, ...]:
        """List the splits in which a subset has rows.

        Args:
            subset: One of `subsets`, or `None` for the default one.
        """
        splits = self._manifest.shards[self._subset(subset)]
        return tuple(split for split in splits if not self._selects or len(self._in_language(subset, split)))

    def rows(self, subset: str | None, split: str) -> pa.Table:
        """Read one row for each annotation, sorted by painting, source, emotion and utterance.

        Args:
            subset: One of `subsets`, or `None` for the default one.
            split: `train`, `validation`, `test` or `c40`.
        """
        rows = self._in_language(subset, split)
        if not len(rows):
            raise InputError(f"{self.folder} has no rows in {self.languages[0]} in {split}. Choose another --language.")
        return rows

    def paintings(self, split: str | None = None) -> pa.Table:
        """Read one row for each annotated painting, sorted by `painting_id`.

        Args:
            split: The split to read. By default all are read.
        """
        splits = self._manifest.shards[PAINTINGS] if split is None else [split]
        return pa.concat_tables(self._read(PAINTINGS, each) for each in splits).sort_by("painting_id")

    def usage_note(self, subset: str | None = None) -> str:
        """Say in a sentence how many of the dataset's rows a subset uses.

        Args:
            subset: One of `subsets`, or `None` for the default one.
        """
        note = self._manifest.usage_note(self._subset(subset))
        return f"{note} Only those in {self.languages[0]} are read." if self._selects else note

    def _in_language(self, subset: str | None, split: str) -> pa.Table:
        rows = self._read(self._subset(subset), split)
        return rows.filter(pc.is_in(rows["language"], pa.array(self.languages))) if self._selects else rows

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
