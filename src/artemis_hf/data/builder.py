"""The `datasets` builder of ArtEmis v2."""

import hashlib
import pathlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import datasets
import pyarrow as pa
import pyarrow.compute as pc
from datasets.builder import Key

from artemis_hf import __version__
from artemis_hf.data.assembly import Inputs, Location, as_paths, assemble
from artemis_hf.data.contents import PAINTINGS, SUBSETS, Contents, default_subset
from artemis_hf.data.credits import CITATION, HOMEPAGE, TERMS
from artemis_hf.data.image_shards import IMAGE_COLUMNS
from artemis_hf.data.images import find_images
from artemis_hf.data.layouts import text_files
from artemis_hf.emotions import EmotionSet
from artemis_hf.errors import InputError

_DEFAULT = "default"
_BATCH_ROWS = 10_000


@dataclass
class ArtemisConfig(datasets.BuilderConfig, Inputs):
    """A subset's name, and the arguments of `prepare`."""

    image_store: Location | None = None
    """Where the converted images go; by default, into the `datasets` cache."""

    def create_config_id(self, config_kwargs: dict[str, Any], custom_features: datasets.Features | None = None) -> str:
        """The stock id covers the paths alone, so the cache would serve stale rows after a file changes."""
        digest = hashlib.sha256(repr((__version__, EmotionSet.of(self.emotions))).encode())
        for path in self.paths:  # missing ones are left for their readers to report
            files = [path]
            if path.is_dir():
                files = [*text_files(path), *(find_images([path]) if path in as_paths(self.images) else ())]
            for file in files:
                if file.exists():
                    stat = file.stat()
                    digest.update(repr((file.absolute(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
        return super().create_config_id(
            config_kwargs | {"inputs": digest.hexdigest(), "emotions": None}, custom_features
        )


class ArtemisBuilder(datasets.ArrowBasedBuilder):
    """A `datasets` builder that reads ArtEmis v2 straight from its CSV files and a folder of paintings.

    Examples:
        ```python
        from artemis_hf.data import ArtemisBuilder

        builder = ArtemisBuilder(config_name="full", csvs=["Contrastive.csv"], images="wikiart")
        builder.download_and_prepare()
        train = builder.as_dataset(split="train")
        ```
    """

    BUILDER_CONFIG_CLASS = ArtemisConfig
    BUILDER_CONFIGS: ClassVar = [ArtemisConfig(name=name, version="1.0.0") for name in (_DEFAULT, *SUBSETS, PAINTINGS)]
    DEFAULT_CONFIG_NAME = _DEFAULT
    config: ArtemisConfig

    def __init__(self, cache_dir: Location | None = None, dataset_name: str = "artemis_v2", **kwargs: Any) -> None:
        """No rows or images are read until they are needed.

        Args:
            cache_dir: Where the built dataset is kept. By default that is the `datasets` cache.
            dataset_name: The name of its folder there.
            **kwargs: `config_name` is the subset, and `image_store` a folder for the converted images, in place of the
                cache. The others are those of `prepare`, but for `out`, `synthetic` and `overwrite`.
        """
        super().__init__(cache_dir=cache_dir and str(cache_dir), dataset_name=dataset_name, **kwargs)
        default_store = pathlib.Path(cache_dir or datasets.config.HF_DATASETS_CACHE, dataset_name)
        self._store = pathlib.Path(self.config.image_store or default_store).expanduser().absolute()

    @cached_property
    def corpus(self) -> Contents:
        """All subsets at once. The first use reads the files and stores the images."""
        return assemble(self.config, self._store)

    def table(self, subset: str, split: str) -> pa.Table:
        """Return a split's rows, typed for `datasets`, with file names in place of images.

        Args:
            subset: `combined`, `artemis`, `contrastive`, `full` or `paintings`.
            split: `train`, `validation`, `test` or `c40`.
        """
        return typed(self.corpus.table(subset, split), self.corpus.emotions)

    def _info(self) -> datasets.DatasetInfo:
        description = "Paintings, the emotions that they evoke, and why."
        return datasets.DatasetInfo(description=description, citation=CITATION, homepage=HOMEPAGE)

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        available = (*self.corpus.subsets, PAINTINGS)
        subset = default_subset(self.corpus.subsets) if self.config.name == _DEFAULT else self.config.name
        if subset not in available:
            raise InputError(f"These files have no rows for {subset!r}. Set config_name to: {', '.join(available)}.")
        # Only now is it known whether the files have `utterance_spelled` and `language`.
        rows = self.corpus.paintings if subset == PAINTINGS else self.corpus.annotations
        self.info.features = self.info.features or image_features(rows.schema, self.corpus.emotions)
        self.info.license = TERMS if self.corpus.from_artemis else ""
        splits = self.corpus.splits(subset)
        return [datasets.SplitGenerator(split, {"subset": subset, "split": split}) for split in splits]

    def _generate_tables(self, subset: str, split: str) -> Iterator[tuple[Key, pa.Table]]:
        for number, batch in enumerate(self.corpus.table(subset, split).to_batches(_BATCH_ROWS)):
            columns = {
                IMAGE_COLUMNS.get(name, name): self._images(batch[name]) if name in IMAGE_COLUMNS else batch[name]
                for name in batch.column_names
            }
            yield Key(0, number), pa.table(columns)

    def _images(self, file_names: pa.Array) -> pa.Array:
        paths = pc.binary_join_element_wise(str(self._store), file_names, "/")
        return datasets.Image().cast_storage(paths)


def typed(table: pa.Table, emotions: EmotionSet) -> pa.Table:
    """With the metadata from which `datasets` knows the emotions' names."""
    return table.cast(_features(table.schema, emotions).arrow_schema)


def image_features(schema: pa.Schema, emotions: EmotionSet) -> datasets.Features:
    """Of rows with this schema, once images stand in place of their file names."""
    return datasets.Features(
        {
            IMAGE_COLUMNS.get(name, name): datasets.Image() if name in IMAGE_COLUMNS else feature
            for name, feature in _features(schema, emotions).items()
        }
    )


def _features(schema: pa.Schema, emotions: EmotionSet) -> datasets.Features:
    features = datasets.Features.from_arrow_schema(schema)
    for name in features.keys() & {"emotion", "anchor_emotion"}:
        features[name] = datasets.ClassLabel(names=list(emotions))
    return features
