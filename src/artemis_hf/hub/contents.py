"""What goes into a Hub repository, for each kind of thing that can be published."""

import json
import re
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

import pyarrow.compute as pc
from huggingface_hub import DatasetCard, RepoCard

import artemis_hf
from artemis_hf.captioning.loading import check_source
from artemis_hf.captioning.records import CLASSIFIER_RECORD, RECORD, load_classifier_record, load_record
from artemis_hf.contrast.index import MANIFEST as INDEX_MANIFEST
from artemis_hf.contrast.index import OUR_FILES, Index
from artemis_hf.data import PreparedDataset
from artemis_hf.data.credits import TERMS
from artemis_hf.data.image_store import IMAGE_FOLDER, is_stored_name
from artemis_hf.data.prepared import MANIFEST, Manifest
from artemis_hf.errors import InputError
from artemis_hf.metrics import modules
from artemis_hf.training.checkpoints import MODEL_FILES

SPACE = "space"
_CARD = "README.md"
_PACKAGE = Path(artemis_hf.__file__).parent
_MODEL_PARTS = (*MODEL_FILES, RECORD, CLASSIFIER_RECORD, "configuration_*.py", "modeling_*.py", "processing_*.py")
_MODEL_PARTS += ("tokenizer*", "*processor_config.json", "special_tokens_map.json", "*_image_processor/*.json")
_DATA_PARTS = [f"{IMAGE_FOLDER}/??/{'?' * 24}.jpg", f"*-*-{'?' * 12}.parquet", MANIFEST, *OUR_FILES]


@dataclass(frozen=True)
class Contents:
    repo_type: str
    files: dict[str, Path | str]
    """By path in the repository: a file to copy, or text."""
    restricted: bool = False
    """Whether it holds, or has learnt from, images or annotations that are not the synthetic gallery's."""
    replaces: list[str] = field(default_factory=list)
    """Patterns of the files that an earlier upload may have left."""
    sdk: str | None = None


def contents_of(source: str | Path, repo_id: str | None) -> Contents:
    folder = Path(source).expanduser()
    if (folder / MANIFEST).is_file():
        return _dataset(folder, repo_id)
    if (folder / INDEX_MANIFEST).is_file():
        return _index(folder)
    if (folder / RECORD).is_file() or (folder / CLASSIFIER_RECORD).is_file():
        return _model(folder, repo_id)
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


def _model(folder: Path, repo_id: str | None) -> Contents:
    """Only the model itself: its folder may also hold logs, a checkpoint, or a report with paintings in it."""
    record, classifier = load_record(folder), load_classifier_record(folder)
    synthetic = record.synthetic if record else bool(classifier and classifier["dataset"]["synthetic"])
    paths = sorted(path for pattern in _MODEL_PARTS for path in folder.glob(pattern) if path.is_file())
    files: dict[str, Path | str] = {path.relative_to(folder).as_posix(): path for path in paths}
    card = (folder / _CARD).read_text(encoding="utf-8")
    files[_CARD] = re.sub(r'path/to/[^"`\s]+', lambda match: repo_id or match[0], card)
    return Contents("model", files, not synthetic, list(_MODEL_PARTS))


def _dataset(folder: Path, repo_id: str | None) -> Contents:
    data, manifest = PreparedDataset(folder), Manifest.read(folder)
    images = set(data.paintings()["file_name"].to_pylist())
    for split in data.splits("full"):
        images |= set(pc.unique(data.rows("full", split)["anchor_image_file_name"]).drop_null().to_pylist())
    if not all(map(is_stored_name, images)):
        raise InputError(f"{folder} names an image outside its folder. Run `artemis-hf prepare` again.")
    tables = [shard.file for shards in manifest.shards.values() for shard in shards.values()]

    card = DatasetCard.load(folder / _CARD)
    for config in card.data["configs"]:
        config.pop("description", None)  # it tells local copies apart
        for split in config["data_files"]:  # from the Hub, only the files named here are fetched
            split["path"] = [split["path"][0], f"{IMAGE_FOLDER}/*/*.jpg"]
    if repo_id:
        card.text = re.sub(r'load_dataset\("[^"]+"', f'load_dataset("{repo_id}"', card.text)
    files: dict[str, Path | str] = {name: folder / name for name in (MANIFEST, *tables, *sorted(images))}
    return Contents("dataset", files | {_CARD: card.content}, not data.synthetic, _DATA_PARTS)


def _index(folder: Path) -> Contents:
    index = Index(folder)
    names = [name for name in OUR_FILES if name != IMAGE_FOLDER] + index.paintings["file_name"].to_pylist()
    terms = "Its images are a synthetic gallery." if index.synthetic else f"If it was made from ArtEmis: {TERMS}"
    card = (
        f"---\nviewer: false\nlicense: other\ntags: [artemis-hf]\n---\n\n# An index of {len(index):,} images\n\n"
        f"For `artemis-hf opposite`, and for the demo Space as `ARTEMIS_INDEX`. {terms}\n"
    )
    files: dict[str, Path | str] = {name: folder / name for name in names}
    return Contents("dataset", files | {_CARD: card}, not index.synthetic, _DATA_PARTS)


def _metric(name: str, repo_id: str | None) -> Contents:
    """`evaluate` looks for a script named after the repository. Its Gradio widget is broken, so the page is static."""
    folder, script = Path(modules.path(name)), (repo_id or name).rpartition("/")[2]
    card = RepoCard.load(folder / _CARD)
    card.data["sdk"] = "static"
    page = (
        f"<!doctype html><meta charset=utf-8><title>{name}</title><p>With artemis-hf installed:"
        f"<pre>evaluate.load({json.dumps(repo_id or name)})</pre><p>README.md, under Files, is its manual.\n"
    )
    return Contents(
        "space", {f"{script}.py": folder / f"{name}.py", _CARD: card.content, "index.html": page}, sdk="static"
    )


def _space() -> Contents:
    """The package goes along, so that the Space runs this very version and needs no package index to have it."""
    own = (path for path in sorted(_PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    files: dict[str, Path | str] = {path.relative_to(_PACKAGE.parent).as_posix(): path for path in own}
    templates = Path(__file__).parent / "templates" / SPACE
    files |= {_CARD: templates / _CARD, "app.py": templates / "app.py.txt", "requirements.txt": _requirements()}
    return Contents("space", files, replaces=[f"{_PACKAGE.name}/*"], sdk="gradio")


def _requirements() -> str:
    """The package's own and the `demo` extra's, without those that only scoring and analysis use."""
    wanted = set()
    for line in metadata.requires("artemis-hf") or ():
        requirement, _, extra = line.partition(";")
        if (not extra or "demo" in extra) and not requirement.startswith(("artemis", "pycocoevalcap", "spacy")):
            wanted.add(requirement.strip())
    return "\n".join(sorted(wanted)) + "\n"
