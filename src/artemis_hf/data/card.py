"""The dataset card. Its header is what lets stock `load_dataset` read the folder."""

import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import yaml

from artemis_hf import __version__
from artemis_hf.data.corpus import Corpus
from artemis_hf.data.credits import CITATION, TERMS
from artemis_hf.data.manifest import Manifest
from artemis_hf.data.splits import SPLITS
from artemis_hf.data.subsets import PAINTINGS
from artemis_hf.emotions import EMOTIONS

CARD = "README.md"


def render_card(folder: Path, corpus: Corpus, manifest: Manifest) -> str:
    """The card for the dataset that will be at `folder`."""
    header = {
        "pretty_name": "Synthetic gallery in the ArtEmis v2 format" if manifest.synthetic else "ArtEmis v2",
        "language": ["en"],
        **({"license": "mit"} if manifest.synthetic else {"license": "other", "license_name": "artemis-terms-of-use"}),
        "task_categories": ["image-to-text"],
        "tags": ["art", "emotion", "image-captioning", *(["synthetic"] if manifest.synthetic else [])],
        "configs": [_config(subset, folder, corpus, manifest) for subset in (*manifest.subsets, PAINTINGS)],
    }
    template = files(__package__).joinpath("card.md.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    body = environment.from_string(template).render(
        title=header["pretty_name"],
        name=folder.name,
        manifest=manifest,
        splits=SPLITS,
        spelled="utterance_spelled" in corpus.annotations.column_names,
        emotions=EMOTIONS,
        terms=TERMS,
        citation=CITATION,
        version=__version__,
    )
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}"


def _config(subset: str, folder: Path, corpus: Corpus, manifest: Manifest) -> dict[str, Any]:
    shards = manifest.shards[subset]
    # `datasets` picks its image-folder reader only if images outnumber Parquet files, and it lists every file
    # named here on each load. Two are enough: the rows find the rest.
    images = (corpus.paintings["file_name"][:2].to_pylist() * 2)[:2]
    # Its cache holds absolute image paths under a hash of this entry, so equal datasets in two places must differ here.
    place = hashlib.sha256(bytes(folder)).hexdigest()[:8]
    return {
        "config_name": subset,
        **({"default": True} if subset == manifest.subsets[0] else {}),
        "description": f"{manifest.count(subset)} rows, build {place}",
        "metadata_filenames": [shard.file for shard in shards.values()],
        "data_files": [{"split": split, "path": [shard.file, *images]} for split, shard in shards.items()],
    }
