"""The life of a training run, a speaker's or a classifier's: start or resume, validate, save, card."""

import logging
import time
from abc import ABC, abstractmethod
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
from artemis_hf.storage import write_json
from artemis_hf.training.accelerator import RunAccelerator
from artemis_hf.training.batching import Batches
from artemis_hf.training.checkpoints import LOGS, RESUME_POINT, require_model_folder, saving_model
from artemis_hf.training.loop import Loop
from artemis_hf.training.objectives import Objective
from artemis_hf.training.optimization import Rates, parameter_groups
from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe
from artemis_hf.training.resuming import ResumePoint, changed_settings, changed_sources

logger = logging.getLogger(__name__)


def dataset_facts(data: PreparedDataset, subset: str) -> dict[str, Any]:
    name = data.folder.resolve().name
    facts: dict[str, Any] = {
        "name": name,
        "subset": subset,
        "fingerprint": data.fingerprint,
        "synthetic": data.synthetic,
    }
    own = {} if data.emotions == ARTEMIS_EMOTIONS else {"emotions": data.emotions.as_dict()}
    return facts | own | ({"language": data.language} if data.language else {})


class Run(ABC):
    """A subclass says what is trained: `prepare` sets the four attributes, and may add to `record`."""

    record_file: ClassVar[str]
    what: ClassVar[str]

    model: Any
    processor: Any
    batches: Batches
    objective: Objective

    def __init__(self, recipe: LoopRecipe, folder: Path, dataset: dict[str, Any], **sources: str) -> None:
        """`sources` identify what else the run reads, so that a change is noticed when it resumes."""
        self.loop_recipe, self.folder = recipe, folder
        self._begun: dict[str, Any] = {}
        self.sources = {"dataset": dataset["fingerprint"], "subset": dataset["subset"], **sources}
        self.record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "recipe": recipe.model_dump(mode="json"),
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
        record = cls._record_in(folder / UNFINISHED if (folder / UNFINISHED).is_dir() else folder)
        return None if record is None else record.get("recipe")

    def complete(self, resume: bool, folder_named: bool) -> dict[str, Any]:
        """Train into the folder, and give the record. An earlier model stays there until this one is finished."""
        folder, recipe = self.folder, self.loop_recipe
        require_model_folder(folder, self.record_file, self.what)
        point = ResumePoint(folder / RESUME_POINT, recipe, self.sources)
        if resume and not (folder / UNFINISHED).exists() and (finished := self._record_in(folder)):
            self._require_same_run(finished, "Leave --resume out to replace it, or choose another --out.")
            logger.info(f"{folder} is finished: there is nothing to resume.")
            return finished
        if resume and point.path.exists():
            point.check()
        elif not folder_named and (earlier := self._record_in(folder)):
            self._require_same_run(earlier, f"Choose an --out; --out {folder} replaces it.")
        if resume and not point.path.exists():
            logger.warning(f"{folder} has no checkpoint to resume, so training starts at the first step.")
        elif point.path.exists() and not resume:
            logger.warning(f"Starting again. To go on from the checkpoint in {folder}, stop now and add --resume.")

        if resume and point.path.exists():
            self._begun = (self._record_in(folder / UNFINISHED) or {}).get("run", {})
        self.accelerator = RunAccelerator(recipe, folder / LOGS)
        try:
            self._train(point, resume and point.path.exists())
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
        """Choose what the encoder of the recipe's section `name` computes in, and write that into its description.

        The recipe decides; else the run that is resumed; else the model that the encoder is `inherited` from.
        """
        accelerator, recipe = self.accelerator, self.loop_recipe
        section: EncoderRecipe = getattr(recipe, name)
        parents = encoder.description.pop("precision", accelerator.precision)
        if section.tune:
            return accelerator.dtype
        begun = self._begun.get("encoder_precision", {}).get(name, self._begun.get("precision"))
        choices = (section.precision, recipe.precision, begun, parents if inherited else None)
        if chosen := next((choice for choice in choices if choice not in (None, "auto")), None):
            dtype = nearest_dtype(PRECISIONS[chosen], accelerator.device)
        else:
            (dtype,) = broadcast_object_list([fastest_dtype(encoder.description, accelerator.device)])
        encoder.description["precision"] = precision_name(dtype)
        self.record["run"].setdefault("encoder_precision", {})[name] = precision_name(dtype)
        logger.info(f"The features of {encoder.description['name']} are computed in {precision_name(dtype)}.")
        return dtype

    def _train(self, point: ResumePoint, resume: bool) -> None:
        accelerator, recipe, started = self.accelerator, self.loop_recipe, time.monotonic()
        logger.info(f"Computing in {accelerator.precision} on {accelerator.device.type}.")
        rates = self.prepare(accelerator)
        groups = parameter_groups(self.model, recipe, rates)
        self.record["run"] |= {
            "device": accelerator.device.type,
            "processes": accelerator.num_processes,
            "threads": torch.get_num_threads(),
            "precision": accelerator.precision,
            "feature_seconds": round(time.monotonic() - started, 1),
        }
        if accelerator.is_main_process:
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
            with saving_model(
                self.folder / UNFINISHED / "best", self.model, self.processor, self.record_file, self.record
            ):
                pass

    def _require_same_run(self, record: dict[str, Any], fix: str) -> None:
        dataset = record.get("dataset", {})
        then = {"dataset": dataset.get("fingerprint"), "subset": dataset.get("subset"), "task": record.get("task")}
        changed = changed_sources(then | record.get("run", {}).get("sources", {}), self.sources)
        if changed := changed | changed_settings(record["recipe"], self.loop_recipe):
            raise InputError(
                f"{self.folder} is a finished run with other settings or data ({next(iter(changed))}). {fix}"
            )

    @classmethod
    def _record_in(cls, folder: Path) -> dict[str, Any] | None:
        return read_versioned(folder, cls.record_file, dict) if folder.is_dir() else None
