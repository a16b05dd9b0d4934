"""The life of a training run, a speaker's or a classifier's: start or resume, validate, save, card."""

import logging
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
from accelerate.utils import broadcast_object_list

from artemis_hf import __version__
from artemis_hf.captioning.records import FORMAT_VERSION, UNFINISHED, read_versioned
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import ARTEMIS_EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.models.modeling_precision import PRECISIONS, fastest_dtype, nearest_dtype, precision_name
from artemis_hf.storage import finish_swaps, write_json
from artemis_hf.training.accelerator import RunAccelerator
from artemis_hf.training.batching import Batches
from artemis_hf.training.checkpoints import (
    BEST_SO_FAR,
    LOGS,
    RESUME_POINT,
    ResumePoint,
    changed_sources,
    decided_once,
    only_run_in,
    require_model_folder,
    saving_model,
)
from artemis_hf.training.loop import Loop, Rates, parameter_groups
from artemis_hf.training.objectives import Objective
from artemis_hf.training.recipe import MACHINE_SETTINGS, EncoderRecipe, LoopRecipe, changed_settings, nest

logger = logging.getLogger(__name__)


def dataset_facts(data: PreparedDataset, subset: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": data.folder.resolve().name, "subset": subset, "fingerprint": data.fingerprint}
    facts |= {"synthetic": data.synthetic, "from_artemis": data.from_artemis}
    own = {} if data.emotions == ARTEMIS_EMOTIONS else {"emotions": data.emotions.as_dict()}
    return facts | own | ({"language": data.language} if data.language else {})


def recorded_recipe(record: Mapping[str, Any]) -> dict[str, Any]:
    """With the precisions that `auto` came to, which version 0.1 kept beside the recipe."""
    run = record.get("run", {})
    resolved = {f"{name}.precision": value for name, value in run.get("encoder_precision", {}).items()}
    return nest(resolved | ({"precision": run["precision"]} if "precision" in run else {}), record.get("recipe", {}))


class Run(ABC):
    """A subclass says what is trained: `prepare` sets `model` to `objective`, and may add to `record`."""

    record_file: ClassVar[str]
    what: ClassVar[str]

    recipe: Any
    model: Any
    processor: Any
    batches: Batches
    objective: Objective
    repeatable = True
    """Whether the same recipe and data give the same model, so that a finished one can stand for this run."""

    def __init__(self, recipe: LoopRecipe, folder: Path, dataset: dict[str, Any], **sources: str) -> None:
        """`sources` identify what else the run reads, so that a change is noticed when it resumes."""
        self.recipe, self.folder = recipe, folder
        self.sources = {"dataset": dataset["fingerprint"], "subset": dataset["subset"], **sources}
        self.record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "dataset": dataset,
            "run": {"sources": sources},
        }

    @abstractmethod
    def prepare(self, accelerator: RunAccelerator) -> Rates:
        """Returns the learning rates of the weights that have their own."""

    @abstractmethod
    def validate(self, model: Any) -> dict[str, float]:
        """The scores that choose the best epoch; none without a validation split."""

    @abstractmethod
    def score(self) -> None:
        """Add the finished model's scores to the record. Every process calls this."""

    @abstractmethod
    def write_extras(self, draft: Path) -> None:
        """The card, and whatever else goes beside the weights."""

    @classmethod
    def begun_recipe(cls, folder: Path) -> dict[str, Any] | None:
        """The recipe of the run that `resume` would go on with."""
        finish_swaps(folder)
        record = cls._record_in(folder / UNFINISHED if (folder / UNFINISHED).is_dir() else folder)
        return None if record is None else recorded_recipe(record)

    def complete(self, resume: bool, overwrite: bool) -> dict[str, Any]:
        """Train into the folder, and give the record. An earlier model stays there until this one is finished."""
        folder, recipe = self.folder, self.recipe
        require_model_folder(folder, self.record_file, self.what)
        point = ResumePoint(folder / RESUME_POINT, recipe, self.sources)
        with only_run_in(folder):
            if resuming := decided_once(lambda: resume and point.path.exists()):
                point.check()
            elif (resume or not overwrite) and (kept := decided_once(lambda: self._earlier_run(resume, overwrite))):
                logger.warning(f"{folder} already holds this run, so it is kept. --overwrite would train it again.")
                return kept
            elif resume:
                logger.warning(f"{folder} has no checkpoint to resume, so training starts at the first step.")
            self.accelerator = RunAccelerator(recipe, folder / LOGS)
            try:
                self._train(point, resuming)
            finally:
                for tracker in self.accelerator.trackers:
                    tracker.finish()
            self.model.eval()
            self.score()
            if self.accelerator.is_main_process:
                paused = recipe.max_steps is not None  # a run that was told where to stop can go on
                with saving_model(folder, self.model, self.processor, self.record_file, self.record, paused) as draft:
                    self.write_extras(draft)
            self.accelerator.wait_for_everyone()
        logger.info(f"Saved in {folder}.")
        return self.record

    def settle_precision(self, name: str, encoder: Any, inherited: bool = False) -> torch.dtype:
        """What the encoder of the section `name` computes in. That goes into its description, and replaces `auto`."""
        section: EncoderRecipe = getattr(self.recipe, name)
        device, parents = self.accelerator.device, encoder.description.pop("precision", self.accelerator.precision)
        if section.tune:
            return self.accelerator.dtype
        if section.precision == "auto":
            if self.recipe.precision != "auto":
                wanted = PRECISIONS[self.recipe.precision]
            else:
                wanted = PRECISIONS[parents] if inherited else fastest_dtype(encoder.description, device)
            (section.precision,) = broadcast_object_list([precision_name(nearest_dtype(wanted, device))])
        dtype = nearest_dtype(PRECISIONS[section.precision], device)
        encoder.description["precision"] = precision_name(dtype)
        logger.info(f"The features of {encoder.description['name']} are computed in {precision_name(dtype)}.")
        return dtype

    def _earlier_run(self, resume: bool, overwrite: bool) -> dict[str, Any] | None:
        """The record of the folder's model, if that is this very run. Other work there needs `overwrite`."""
        folder = self.folder
        finished, begun = self._record_in(folder), self._record_in(folder / UNFINISHED)
        if resume and begun and not self._difference(begun, MACHINE_SETTINGS):  # it ended before its first checkpoint
            return None
        ignored = MACHINE_SETTINGS if resume else MACHINE_SETTINGS - {"precision"}
        difference = finished and self._difference(finished, ignored)
        if finished and not difference and (resume or self.repeatable):
            return finished
        if overwrite:
            return None
        if (folder / RESUME_POINT).exists() or (folder / BEST_SO_FAR).exists():
            raise InputError(
                f"{folder} holds an unfinished run. Repeat its command with --resume to go on, choose another --out, "
                "or add --overwrite to discard it."
            )
        if finished:
            other = f" with other settings or data ({difference})" if difference else ""
            raise InputError(f"{folder} is a finished run{other}. Choose another --out, or add --overwrite.")
        return None

    def _difference(self, record: Mapping[str, Any], ignored: set[str]) -> str | None:
        """The name of a source or a setting in which a recorded run differs from this one."""
        dataset = record.get("dataset", {})
        then = {"dataset": dataset.get("fingerprint"), "subset": dataset.get("subset"), "task": record.get("task")}
        changed = changed_sources(then | record.get("run", {}).get("sources", {}), self.sources)
        return next(iter(changed | changed_settings(record["recipe"], self.recipe, ignored)), None)

    def _train(self, point: ResumePoint, resume: bool) -> None:
        accelerator, recipe, started = self.accelerator, self.recipe, time.monotonic()
        logger.info(f"Computing in {accelerator.precision} on {accelerator.device.type}.")
        rates = self.prepare(accelerator)
        recipe.precision = accelerator.precision
        self.record["recipe"] = recipe.model_dump(mode="json")
        groups = parameter_groups(self.model, recipe, rates)
        self.record["run"] |= {
            "device": accelerator.device.type,
            "processes": accelerator.num_processes,
            "threads": torch.get_num_threads(),
            "precision": accelerator.precision,
            "feature_seconds": round(time.monotonic() - started, 1),
        }
        if accelerator.is_main_process:
            if not resume:
                point.path.unlink(missing_ok=True)
                shutil.rmtree(self.folder / BEST_SO_FAR, ignore_errors=True)
            write_json(self.folder / UNFINISHED / self.record_file, self.record)  # marks the folder as ours
        accelerator.init_trackers(self.record.get("speaker", "classifier"))
        loop = Loop(
            self.model, groups, self.objective, self.batches, self.validate, self._keep_best, point, recipe, accelerator
        )
        progress = loop.run(resume)
        self.record["run"] |= {
            "steps": progress.step,
            "step_rows": recipe.batch_size * progress.batches_in_step,
            "best_step": progress.best_step,
            "training_seconds": round(progress.seconds, 1),
            "history": progress.history,
        }

    def _keep_best(self) -> None:
        if self.accelerator.is_main_process:
            with saving_model(self.folder / BEST_SO_FAR, self.model, self.processor, self.record_file, self.record):
                pass

    @classmethod
    def _record_in(cls, folder: Path) -> dict[str, Any] | None:
        return read_versioned(folder, cls.record_file, dict) if folder.is_dir() else None
