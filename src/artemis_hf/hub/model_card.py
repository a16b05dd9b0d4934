"""A trained speaker's card, written from its record."""

import inspect
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined
from safetensors.torch import save_file

from artemis_hf.data.credits import CITATION, TERMS
from artemis_hf.evaluation.columns import HEADLINE, LABELS, format_score
from artemis_hf.training.checkpoints import Record, saving_speaker
from artemis_hf.training.known_paintings import KNOWN_PAINTINGS, Features

_TASK = "image-text-to-text"


def save_with_card(
    folder: Path, model: Any, processor: Any, record: Record, discard: tuple[str, ...], known: Features | None = None
) -> None:
    with saving_speaker(folder, model, processor, record, discard) as draft:
        if known is not None:
            save_file(known, draft / KNOWN_PAINTINGS)
        (draft / "README.md").write_text(_render(folder.resolve().name, model, record), encoding="utf-8")


def _render(name: str, model: Any, record: Record) -> str:
    scores = {key: value for key in HEADLINE if (value := record.validation.get("scores", {}).get(key)) is not None}
    kinds = {stream: getattr(model, f"{stream}encoder").description["kind"] for stream in model.streams}
    encoders = [record.recipe[f"{stream}encoder"] for stream, kind in kinds.items() if kind != "precomputed"]
    on_hub = [item["name"] for item in encoders if item["pretrained"] and not Path(item["name"]).exists()]
    adapter = bool(record.recipe.get("lora"))
    results = [
        EvalResult(
            task_type=_TASK,
            dataset_type=record.dataset["name"],
            dataset_name="Synthetic gallery" if record.dataset["synthetic"] else record.dataset["name"],
            dataset_split="validation",
            metric_type=key,
            metric_name=LABELS[key],
            metric_value=round(value, 4),
        )
        for key, value in scores.items()
    ]
    metadata = ModelCardData(
        model_name=name,
        library_name="peft" if adapter else "transformers",
        pipeline_tag=_TASK,
        license="other",
        base_model=[item for item in on_hub if "/" in item] or None,
        tags=["artemis-hf", "image-captioning", "emotion", record.speaker] + ["synthetic"] * model.config.synthetic,
        eval_results=results or None,
    )
    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return templates.get_template("vlm_card.md.jinja" if adapter else "model_card.md.jinja").render(
        metadata=metadata.to_yaml(),
        name=name,
        description=inspect.cleandoc(type(model).__doc__ or ""),
        config=model.config,
        record=record,
        encoders=encoders,
        precomputed=len(encoders) < len(kinds),
        scores=scores,
        labels=LABELS,
        show=format_score,
        recipe=yaml.safe_dump(record.recipe, sort_keys=False).strip(),
        terms=TERMS,
        citation=CITATION,
    )
