"""Write a dataset folder that stock `load_dataset` and `PreparedDataset` both read."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from artemis_hf.data.card import CARD, render_card
from artemis_hf.data.corpus import Corpus
from artemis_hf.data.foreign_files import carry_over
from artemis_hf.data.image_store import IMAGE_FOLDER, STORED_NAME
from artemis_hf.data.inputs import Inputs
from artemis_hf.data.manifest import MANIFEST, DamagedDatasetError, Manifest, Shard
from artemis_hf.data.report import PROBLEMS_FILE, PrepareReport, write_problems
from artemis_hf.data.splits import SPLITS
from artemis_hf.data.subsets import PAINTINGS, SUBSETS
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_folder, require_own_folder

_HASH_DIGITS = 12
_BATCH_ROWS = 20_000
_OWN_ENTRIES = (
    IMAGE_FOLDER,
    PROBLEMS_FILE,
    *(f"{subset}-{split}-{'[0-9a-f]' * _HASH_DIGITS}.parquet" for subset in (*SUBSETS, PAINTINGS) for split in SPLITS),
)


def prepare(
    csvs: Sequence[str | Path],
    images: str | Path | Sequence[str | Path],
    out: str | Path = "artemis_v2",
    *,
    splits: str | Path | None = None,
    seed: int = 2021,
    strict: bool = False,
    trim_combined: bool = False,
    synthetic: bool = False,
) -> PrepareReport:
    """Build a dataset folder. An earlier one at `out` is replaced in one step, or left as it was on failure.

    Args:
        csvs: The v1 CSV, Contrastive.csv, the authors' preprocessed CSV, or your own.
        images: One or more folders of images. The first that has a painting wins.
        splits: A CSV file that gives each painting's split, in place of a seeded draw.
        seed: For the splits, and for the sample of v1 in `combined`.
        strict: Fail on an unusable row or image rather than skip and list it.
        trim_combined: Cut `combined` down to the size of v1, as the paper does.
        synthetic: Mark the dataset as made from the synthetic gallery. It then never replaces a real one.
    """
    out = Path(out).expanduser()
    inputs = Inputs.of(csvs, images, splits)
    _check_target(out, inputs, synthetic)

    from artemis_hf.data.builder import ArtemisBuilder  # Importing `datasets` takes a second or more.

    try:
        with atomic_folder(out, _OWN_ENTRIES) as draft, tempfile.TemporaryDirectory() as unused_cache:
            builder = ArtemisBuilder(
                cache_dir=unused_cache,
                config_id="prepare",
                csvs=inputs.csvs,
                images=inputs.image_folders,
                splits=inputs.splits,
                seed=seed,
                strict=strict,
                trim_combined=trim_combined,
                image_store=draft,
            )
            corpus = builder.corpus
            shards = {
                subset: {
                    split: _write_shard(draft, f"{subset}-{split}", builder.table(subset, split))
                    for split in corpus.splits(subset)
                }
                for subset in (*corpus.subsets, PAINTINGS)
            }
            manifest = Manifest(_fingerprint(corpus), synthetic, seed, trim_combined, shards)
            manifest.write(draft)
            (draft / CARD).write_text(render_card(out.resolve(), corpus, manifest), encoding="utf-8")
            if len(corpus.problems):
                write_problems(draft, corpus.problems)
            carry_over(out / IMAGE_FOLDER, draft / IMAGE_FOLDER, STORED_NAME)
    except OSError as error:
        raise InputError(
            f"Cannot write {out}: {error.strerror or error}. Mend that, or choose another --out."
        ) from error
    return PrepareReport.of(out, corpus, manifest)


def _check_target(out: Path, inputs: Inputs, synthetic: bool) -> None:
    require_own_folder(out, MANIFEST, "a dataset")
    for path in (*inputs.tables, *inputs.image_folders):
        if path.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{path} is inside {out}, which is replaced. Move it out, or choose another --out.")
    if not (out / MANIFEST).exists():
        return
    try:
        was_synthetic = Manifest.read(out).synthetic
    except DamagedDatasetError:  # Preparing again is the cure for damage, but the data may have been real.
        was_synthetic = False
    if synthetic and not was_synthetic:
        raise InputError(f"{out} holds a real dataset; a synthetic one never replaces it. Choose another --out.")


def _write_shard(folder: Path, name: str, table: pa.Table) -> Shard:
    """The hash is in the file's name because the `datasets` cache notices new names, not new content."""
    stream = pa.BufferOutputStream()
    pq.write_table(table, stream, compression="zstd", row_group_size=_BATCH_ROWS)
    content = stream.getvalue()
    sha256 = hashlib.sha256(content).hexdigest()
    shard = Shard(f"{name}-{sha256[:_HASH_DIGITS]}.parquet", len(table), sha256)
    (folder / shard.file).write_bytes(content)
    return shard


def _fingerprint(corpus: Corpus) -> str:
    """Of the values, since Parquet's bytes change with the writer's version. File names stand for the images."""
    digest = hashlib.sha256()
    for batch in corpus.annotations.to_batches(max_chunksize=_BATCH_ROWS):
        stream = pa.BufferOutputStream()
        pyarrow.csv.write_csv(batch, stream, pyarrow.csv.WriteOptions(include_header=False))
        digest.update(stream.getvalue())
    for mask in corpus.subsets.values():
        digest.update(mask.tobytes())
    return digest.hexdigest()[:16]
