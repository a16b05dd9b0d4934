"""A model's folder: what is ours in it, and how it is written with its record and its card."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined

from artemis_hf import models
from artemis_hf.captioning.records import RECORD, UNFINISHED
from artemis_hf.captioning.vlm.processing import SETTINGS
from artemis_hf.data.credits import CITATION, TERMS, hub_name, model_licence_fields
from artemis_hf.models.modeling_encoder import encoders_of
from artemis_hf.reports.columns import HEADLINE, LABELS, format_score
from artemis_hf.storage import atomic_folder, check_writable, require_own_folder, write_json

LOGS, RESUME_POINT = "logs", f"{UNFINISHED}/state.pt"
OLD_PAINTINGS = "paintings.safetensors"  # version 0.1 kept features of training paintings, which are never published
MODEL_FILES = (
    *("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors"),
    *("config.json", "generation_config.json", "adapter_config.json", "adapter_model.safetensors"),
    *("chat_template.jinja", "emotion_head.safetensors", SETTINGS),
    *(path.name for path in Path(models.__file__).parent.glob("[a-z]*.py")),
    # Of earlier releases:
    *("modeling_detector.py", "modeling_m2_layers.py", "processing_m2.py", OLD_PAINTINGS),
)
"""They go when a folder is replaced: what one kind of model leaves would mislead the loading of the next."""


def require_model_folder(folder: Path, record_file: str = RECORD, what: str = "a model folder") -> None:
    """Refuse a folder that holds anything but a finished or unfinished run."""
    check_writable(folder)
    if not (folder / UNFINISHED / record_file).is_file():
        require_own_folder(folder, record_file, what, key="recipe")


@contextmanager
def saving_model(
    folder: Path, model: Any, processor: Any, record_file: str, record: Mapping[str, Any], paused: bool = False
) -> Iterator[Path]:
    """Write the folder in one step. The block may add files. The checkpoint goes, unless the run is `paused`."""
    with atomic_folder(folder, MODEL_FILES if paused else (*MODEL_FILES, UNFINISHED)) as draft:
        model.save_pretrained(draft)
        processor.save_pretrained(draft)
        write_json(draft / record_file, record)
        yield draft


def write_card(draft: Path, template: str, name: str, subject: object, record: Mapping[str, Any], **more: Any) -> None:
    """The docstring of `subject`'s class describes the model."""
    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    card = templates.get_template(f"{template}.md.jinja").render(
        name=name,
        description=inspect.cleandoc(type(subject).__doc__ or ""),
        record=record,
        recipe=yaml.safe_dump(record["recipe"], sort_keys=False, allow_unicode=True).strip(),
        licence=model_licence_fields(record["dataset"].get("synthetic", False)),
        terms=TERMS,
        citation=CITATION,
        **more,
    )
    (draft / "README.md").write_text(card, encoding="utf-8")


def write_speaker_card(
    draft: Path,
    name: str,
    model: Any,
    record: Mapping[str, Any],
    template: str = "speaker",
    library: str = "transformers",
) -> None:
    task, dataset = "image-text-to-text", record["dataset"]
    scores = {key: value for key in HEADLINE if (value := record["validation"].get("scores", {}).get(key)) is not None}
    streams = [stream for stream, encoder in encoders_of(model).items() if encoder.description["kind"] != "precomputed"]
    encoders = [record["recipe"][stream.encoder] for stream in streams]
    untrained = {encoder["name"] for encoder in encoders if not encoder["pretrained"]}
    bases = [
        base for base in model.pretrained_models() if "/" in base and hub_name(base) == base and not Path(base).exists()
    ]
    results = [
        EvalResult(
            task_type=task,
            dataset_type=hub_name(dataset["name"]),
            dataset_name="Synthetic gallery" if dataset["synthetic"] else dataset["name"],
            dataset_split="validation",
            metric_type=key,
            metric_name=LABELS[key],
            metric_value=round(value, 4),
        )
        for key, value in scores.items()
    ]
    language, emotions = dataset.get("language", "").partition("-")[0], model.config.emotions or [""]
    metadata = ModelCardData(
        model_name=name,
        library_name=library,
        pipeline_tag=task,
        **model_licence_fields(model.config.synthetic),
        language=language if 0 < len(language) <= 3 else None,  # the Hub takes ISO codes only
        base_model=[base for base in bases if base not in untrained] or None,
        tags=[
            "artemis-hf",
            "image-captioning",
            "emotion",
            record["speaker"],
            *(["synthetic"] if model.config.synthetic else []),
        ],
        eval_results=results or None,
    )
    shown = {
        "metadata": metadata.to_yaml(),
        "config": model.config,
        "example": "awe" if "awe" in emotions else emotions[0],
        "scores": scores,
        "labels": LABELS,
        "show": format_score,
    }
    write_card(
        draft, template, name, model, record, encoders=encoders, precomputed=len(streams) < len(model.streams), **shown
    )
