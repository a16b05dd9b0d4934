"""Train a classifier through the one training loop, and save it with its card."""

import inspect
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import yaml
from accelerate import Accelerator
from jinja2 import Environment, PackageLoader, StrictUndefined

from artemis_hf import __version__
from artemis_hf.classification.recipe import ClassifierRecipe, load_classifier_recipe
from artemis_hf.classification.tasks import TASKS, Task
from artemis_hf.data.credits import TERMS
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_folder, require_format, require_own_folder, write_json
from artemis_hf.training.batching import Piece
from artemis_hf.training.checkpoints import LOGS, MODEL_FILES, RESUME_POINT, UNFINISHED
from artemis_hf.training.hardware import start_accelerator
from artemis_hf.training.loop import Loop
from artemis_hf.training.parameters import parameter_groups
from artemis_hf.training.resuming import MACHINE_SETTINGS, ResumePoint

logger = logging.getLogger(__name__)

RECORD = "classifier.json"
_FORMAT_VERSION = 1


def train_classifier(
    task: str,
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    recipe: str | Path = "default",
    settings: Mapping[str, Any] | None = None,
    test: bool = False,
    resume: bool = False,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Train `image-emotion`, `text-emotion` or `goemotions` into `out`, by default `runs/TASK`.

    Returns the run's record, with `scores` on validation and, if `test` is set, on the test split.
    """
    if task not in TASKS:
        raise InputError(f"Unknown classifier {task!r}. Choose one of: {', '.join(TASKS)}.")
    plan = load_classifier_recipe(task, recipe, settings or {})
    if plan.select_by not in TASKS[task].choices:
        raise InputError(f"{task} has no {plan.select_by}. Set `select_by` to {' or '.join(TASKS[task].choices)}.")
    folder = Path(out or Path("runs") / task)
    if not (folder / UNFINISHED / RECORD).is_file():
        require_own_folder(folder, RECORD, "a classifier", key="task")
    job = TASKS[task](Path(dataset).expanduser(), subset, ("train", "validation", *["test"] * test))
    record = {
        "format_version": _FORMAT_VERSION,
        "version": __version__,
        "task": task,
        "recipe": plan.model_dump(mode="json"),
        "dataset": job.dataset,
    }
    if resume and not (folder / UNFINISHED).exists() and (finished := read_record(folder)):
        return _require_same_run(finished, record, folder, test)
    source = {"task": task, "dataset": job.dataset["fingerprint"], "subset": job.dataset["subset"]}
    point = ResumePoint(folder / RESUME_POINT, plan.model_dump(mode="json") | source)
    point.announce(resume, folder)

    accelerator = start_accelerator(plan, folder / LOGS)
    try:
        record |= _fit(job, plan, point, resume, accelerator)
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    if accelerator.is_main_process:
        with atomic_folder(folder, (*MODEL_FILES, *[UNFINISHED] * (plan.max_steps is None))) as draft:
            job.model.save_pretrained(draft)
            job.processor.save_pretrained(draft)
            write_json(draft / RECORD, record)
            (draft / "README.md").write_text(_card(folder.resolve().name, job, record), encoding="utf-8")
        logger.info(f"Saved the classifier in {folder}.")
    return record


def read_record(folder: str | Path) -> dict[str, Any] | None:
    """How the classifier in a folder was trained, if `train_classifier` finished one there."""
    try:
        record = json.loads((Path(folder) / RECORD).read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        return None
    require_format(Path(folder), record["format_version"], _FORMAT_VERSION)
    return record if {"task", "recipe", "dataset"} <= record.keys() else None


def _fit(
    job: Task, plan: ClassifierRecipe, point: ResumePoint, resume: bool, accelerator: Accelerator
) -> dict[str, Any]:
    torch.manual_seed(plan.seed)
    rates = job.build(plan, accelerator)
    model, train = job.model.to(accelerator.device), job.batches["train"]
    logger.info(f"Training on {len(train.labels):,} examples{' of the synthetic gallery' * job.dataset['synthetic']}.")
    if "validation" not in job.batches:
        logger.warning("With no validation split there is no early stopping: the last weights are kept.")

    def objective(wrapped: Any, piece: Piece) -> torch.Tensor:
        labels = torch.from_numpy(train.labels[piece.rows]).to(accelerator.device)
        return job.loss(wrapped(**piece.inputs).logits.float(), labels, plan.label_smoothing) * piece.row_share

    def score(scored: Any, split: str) -> dict[str, float]:
        return job.scores(job.batches[split].logits(scored, plan.batch_size, accelerator), split)

    def validate(wrapped: Any) -> dict[str, float]:
        scores = score(wrapped, "validation") if "validation" in job.batches else {}
        return {name: value for name, value in scores.items() if name != "items"}

    if accelerator.is_main_process:
        write_json(point.path.with_name(RECORD), {})  # marks the folder as ours
    accelerator.init_trackers("classifier")
    progress = Loop(
        model=model,
        parameter_groups=parameter_groups(model, plan, rates),
        objective=objective,
        batches=train,
        validate=validate,
        keep_best=lambda: None,
        resume_point=point,
        recipe=plan,
        accelerator=accelerator,
    ).run(resume and point.path.exists())
    return {
        "run": {"steps": progress.step, "training_seconds": round(progress.seconds, 1), "history": progress.history},
        "scores": {split: score(model.eval(), split) for split in job.batches if split != "train"},
    }


def _require_same_run(finished: dict[str, Any], wanted: dict[str, Any], folder: Path, test: bool) -> dict[str, Any]:
    changed = {key for key, value in wanted["recipe"].items() if finished["recipe"].get(key) != value}
    if changed - MACHINE_SETTINGS or any(finished[key] != wanted[key] for key in ("task", "dataset")):
        raise InputError(f"{folder} is a finished run with other settings or data. Leave --resume out to replace it.")
    if test and "test" not in finished["scores"]:
        raise InputError(f"{folder} was finished without --test. Leave --resume out, to train it again and test it.")
    logger.info(f"{folder} is finished: there is nothing to resume.")
    return finished


def _card(name: str, job: Task, record: dict[str, Any]) -> str:
    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return templates.get_template("card.md.jinja").render(
        name=name,
        description=inspect.cleandoc(type(job).__doc__ or ""),
        pipeline=job.pipeline,
        record=record,
        recipe=yaml.safe_dump(record["recipe"], sort_keys=False).strip(),
        terms=TERMS,
    )
