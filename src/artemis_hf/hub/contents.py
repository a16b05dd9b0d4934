"""What goes into a Hub repository, for each kind of thing that can be published."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCardData, ModelCard, RepoCard

import artemis_hf
from artemis_hf.captioning.loading import check_source
from artemis_hf.captioning.records import CLASSIFIER_RECORD, RECORD, load_classifier_record, load_record
from artemis_hf.contrast.index import MANIFEST as INDEX_MANIFEST
from artemis_hf.contrast.index import OUR_FILES, Index
from artemis_hf.data.credits import TERMS, hub_name, licence_fields, model_licence_fields
from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.data.prepared import MANIFEST, Manifest
from artemis_hf.errors import InputError
from artemis_hf.hub.shards import CARD, SHARDS, Files, dataset_files, index_files, read_card
from artemis_hf.metrics import modules
from artemis_hf.training.checkpoints import MODEL_FILES, OLD_PAINTINGS

SPACE = "space"
_PACKAGE = Path(artemis_hf.__file__).resolve().parent
_MODEL_PARTS = tuple(name for name in MODEL_FILES if name != OLD_PAINTINGS)
_MODEL_PARTS += (RECORD, CLASSIFIER_RECORD, "configuration_*.py", "modeling_*.py", "processing_*.py")
_MODEL_PARTS += ("tokenizer*", "*processor_config.json", "special_tokens_map.json", "*_image_processor/*.json")
_DATA_PARTS = [f"{IMAGE_FOLDER}/??/{'?' * 24}.jpg", f"*-*-{'?' * 12}.parquet", SHARDS, MANIFEST, *OUR_FILES]


@dataclass(frozen=True)
class Contents:
    repo_type: str
    files: Files
    restricted: bool = False
    """Whether it holds, or has learnt from, images or annotations that are not the synthetic gallery's."""
    replaces: list[str] = field(default_factory=list)
    """Patterns of the files that an earlier upload may have left."""
    sdk: str | None = None


def contents_of(source: str | Path, repo_id: str | None, dataset_id: str | None = None) -> Contents:
    folder = Path(source).expanduser()
    if (folder / RECORD).is_file() or (folder / CLASSIFIER_RECORD).is_file():
        return _model(folder, repo_id, dataset_id)
    if dataset_id:
        raise InputError(f"--dataset-id is for a trained model's card, and {source} is none. Leave it out.")
    if (folder / MANIFEST).is_file():
        return _dataset(folder, repo_id)
    if (folder / INDEX_MANIFEST).is_file():
        return _index(folder)
    if str(source) == SPACE:
        return _space()
    if str(source) in (names := modules.names()):
        return _metric(str(source), repo_id)
    if folder.is_dir():
        check_source(folder)  # says best what is wrong with an unfinished run
    raise InputError(
        f"Cannot publish {source}. Give the folder of a trained model, a dataset or an index, "
        f"`{SPACE}`, or one of the metrics: {', '.join(names)}."
    )


def _model(folder: Path, repo_id: str | None, dataset_id: str | None) -> Contents:
    """Only the model itself: its folder may also hold logs, a checkpoint, or a report with paintings in it."""
    record, classifier = load_record(folder), load_classifier_record(folder)
    synthetic = record.synthetic if record else bool(classifier and classifier["dataset"]["synthetic"])
    paths = sorted(path for pattern in _MODEL_PARTS for path in folder.glob(pattern) if path.is_file())
    files: Files = {path.relative_to(folder).as_posix(): path for path in paths}
    card: Any = ModelCard(read_card(folder))
    card.text = re.sub(r'path/to/[^"`\s]+', lambda match: repo_id or match[0], card.text)
    # The Hub checks these, and the cards that version 0.1 wrote would not pass.
    if card.data.license == "other" and not card.data.license_name:
        for name, value in model_licence_fields(synthetic).items():
            card.data[name] = value
    for result in card.data.eval_results or ():
        result.dataset_type = dataset_id or hub_name(result.dataset_type)
    if dataset_id:
        card.data.datasets = [dataset_id]
    files[CARD] = card.content
    return Contents("model", files, not synthetic, list(_MODEL_PARTS))


def _dataset(folder: Path, repo_id: str | None) -> Contents:
    return Contents("dataset", dataset_files(folder, repo_id), not Manifest.read(folder).synthetic, _DATA_PARTS)


def _index(folder: Path) -> Contents:
    index = Index(folder)
    terms = "Its images are a synthetic gallery." if index.synthetic else f"If it was made from ArtEmis: {TERMS}"
    header = DatasetCardData(viewer=False, tags=["artemis-hf"], **licence_fields(index.synthetic))
    card = (
        f"---\n{header.to_yaml()}\n---\n\n# An index of {len(index):,} images\n\n"
        f"For `artemis-hf opposite`, and for the demo Space as `ARTEMIS_INDEX`. {terms}\n"
    )
    files = index_files(index.folder, [name for name in OUR_FILES if name != IMAGE_FOLDER], index.paintings)
    return Contents("dataset", files | {CARD: card}, not index.synthetic, _DATA_PARTS)


def _metric(name: str, repo_id: str | None) -> Contents:
    """`evaluate` looks for a script named after the repository. Its Gradio widget is broken, so the page is static."""
    folder, script = Path(modules.path(name)), (repo_id or name).rpartition("/")[2]
    card = RepoCard.load(folder / CARD)
    card.data["sdk"] = "static"
    page = (
        f"<!doctype html><meta charset=utf-8><title>{name}</title><p>With artemis-hf installed:"
        f"<pre>evaluate.load({json.dumps(repo_id or name)})</pre><p>README.md, under Files, is its manual.\n"
    )
    return Contents(
        "space", {f"{script}.py": folder / f"{name}.py", CARD: card.content, "index.html": page}, sdk="static"
    )


def _space() -> Contents:
    """The package goes along, so that the Space runs this very version and needs no package index to have it."""
    in_wheel = _PACKAGE / "hub" / SPACE
    top = in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1] / "spaces"
    own = (path for path in sorted(_PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    files: Files = {path.relative_to(_PACKAGE.parent).as_posix(): path for path in own if path.parent != in_wheel}
    files |= {name: top / name for name in (CARD, "app.py", "requirements.txt")}
    return Contents("space", files, replaces=[f"{_PACKAGE.name}/*"], sdk="gradio")
