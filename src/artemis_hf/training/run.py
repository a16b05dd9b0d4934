"""One training run, from a recipe and a dataset to a speaker in memory."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from accelerate import Accelerator

from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.features.region_files import RegionFile
from artemis_hf.metrics.cider import MIN_DOCUMENTS
from artemis_hf.pretrained import short_name
from artemis_hf.storage import write_json
from artemis_hf.training.assembly import continued_speaker, new_speaker, speaker_classes
from artemis_hf.training.batching import CaptionBatches
from artemis_hf.training.checkpoints import RECORD, RESUME_POINT, UNFINISHED, Record, load_record, saving_speaker
from artemis_hf.training.examples import Captions, Examples, filter_by_length
from artemis_hf.training.fitting import fit_speaker, memorize_paintings, try_generating
from artemis_hf.training.hardware import DTYPES
from artemis_hf.training.loop import Loop
from artemis_hf.training.objectives import Objective, likelihood, mean_nll, with_shuffled_images
from artemis_hf.training.parameters import Rates, freeze_encoder, parameter_groups
from artemis_hf.training.recipe import Recipe
from artemis_hf.training.resuming import ResumePoint
from artemis_hf.training.self_critical import SelfCritical
from artemis_hf.training.vocabulary import frequent_words

logger = logging.getLogger(__name__)

Scorer = Callable[[Any, Any, ImageInputs], float]
"""Validation CIDEr, from the model, its processor, and its inputs for the validation paintings."""


@dataclass
class Run:
    speaker: str
    recipe: Recipe
    dataset: PreparedDataset
    subset: str
    out: Path
    init_from: str | Path | None
    regions: RegionFile | None
    accelerator: Accelerator

    batches_class: ClassVar[type[CaptionBatches]] = CaptionBatches

    @staticmethod
    def check(recipe: Recipe) -> None:
        """Refuse, before any long work, a recipe that does not fit its model."""
        speaker_classes(recipe)

    def train(self, resume: bool, cider: Scorer) -> tuple[Any, Any, Record]:
        """The model with its best weights, its processor, and the record."""
        point = self._resume_point(resume)
        train, validation = self._captions()
        self.images = stored_images(self.dataset)
        self.model, self.processor = self._speaker(train)
        record = self._record(train)
        groups = self._parameter_groups()
        objective: Objective = partial(likelihood, label_smoothing=self.recipe.label_smoothing)
        if (settings := self.recipe.self_critical) is not None:
            objective = SelfCritical(train, self.model, self.processor.tokenizer, settings, self.accelerator)
            train = objective.prompts

        started = time.monotonic()
        self.train_batches, self.validation_batches = self._batches(train, validation)
        feature_seconds = time.monotonic() - started
        self._fit()
        try_generating(self.model, self.train_batches)
        if self.accelerator.is_main_process:
            write_json(self.out / UNFINISHED / RECORD, asdict(record))  # marks the folder as ours
        self.accelerator.init_trackers(self.speaker)
        progress = Loop(
            model=self.model,
            parameter_groups=groups,
            objective=objective,
            batches=self.train_batches,
            validate=lambda wrapped: self._validate(wrapped, cider),
            keep_best=lambda: self._keep_best(record),
            resume_point=point,
            recipe=self.recipe,
            accelerator=self.accelerator,
        ).run(resume and point.path.exists())

        record.run |= {
            "steps": progress.step,
            "best_step": progress.best_step,
            "feature_seconds": round(feature_seconds, 1),
            "training_seconds": round(progress.seconds, 1),
            "history": progress.history,
        }
        self.model.eval()
        if progress.step and self.recipe.encoder.tune:  # its features have moved
            memorize_paintings(self.model, self.train_batches)
        if self.model.why_no_likelihoods() is None and len(validation):
            shuffled = with_shuffled_images(self.validation_batches, self.recipe.seed)
            with self.accelerator.autocast():
                for name, batches in (("nll", self.validation_batches), ("nll_shuffled_images", shuffled)):
                    record.validation[name] = mean_nll(self.model, batches, self.recipe.batch_size, self.accelerator)
        return self.model, self.processor, record

    def _resume_point(self, resume: bool) -> ResumePoint:
        source = {
            "dataset": self.dataset.fingerprint,
            "subset": self.subset,
        }
        source["init_from"] = short_name(self.init_from) if self.init_from else "none"
        source["regions"] = self.regions.path.name if self.regions else "none"
        point = ResumePoint(self.out / RESUME_POINT, self.recipe.model_dump(mode="json") | source)
        point.announce(resume, self.out)
        return point

    def _captions(self) -> tuple[Captions, Captions]:
        text = self.recipe.text
        everything = Captions.of(self.dataset.rows(self.subset, "train"), text.spelled)
        if (most := self.recipe.max_captions) and most < len(everything):
            logger.info(f"Drawing {most:,} of the {len(everything):,} training captions.")
            everything = everything.keep(np.random.default_rng(self.recipe.seed).permutation(len(everything)) < most)
        validation = Captions([], [], [])
        if "validation" in self.dataset.splits(self.subset):
            validation = Captions.of(self.dataset.rows(self.subset, "validation"), text.spelled)
        train, validation = filter_by_length(everything, validation, text)
        if not len(train):
            raise InputError(f"No training caption has {text.min_words} or more words. Lower text.min_words.")
        dropped = f" ({len(everything) - len(train):,} more fail the length filter)" * (len(train) < len(everything))
        logger.info(f"Training on {len(train):,} captions{dropped}, validating on {len(validation):,}.")
        if not len(validation):
            logger.warning("With no validation captions there is no early stopping: the last weights are kept.")
        elif self.recipe.select_by == "cider" and len(set(validation.paintings)) < MIN_DOCUMENTS:
            logger.warning(f"CIDEr needs {MIN_DOCUMENTS} validation paintings to choose an epoch: the last is kept.")
        return train, validation

    def _speaker(self, train: Captions) -> tuple[Any, Any]:
        words = frequent_words(train.texts, self.recipe.text.min_count)
        if self.init_from is not None:
            model, processor = continued_speaker(self.init_from, self.recipe, words)
        elif words:
            model, processor = new_speaker(self.recipe, words, self.regions.feature_size() if self.regions else None)
        else:
            raise InputError(f"No training word occurs {self.recipe.text.min_count} times. Use --set text.min_count=1.")
        logger.info(f"The vocabulary has {model.config.vocab_size:,} words.")
        model.config.synthetic = self.dataset.synthetic and (self.init_from is None or model.config.synthetic)
        kinds = [getattr(model.config, f"{stream}encoder")["kind"] for stream in model.streams]
        if self.regions is not None and "precomputed" not in kinds:
            raise InputError(f"{self.init_from} does not take precomputed features. Leave --regions out.")
        return model.to(self.accelerator.device), processor

    def _fit(self) -> None:
        if self.init_from is None:
            fit_speaker(self.model, self.train_batches, self.recipe.seed)
        memorize_paintings(self.model, self.train_batches)

    def _record(self, train: Captions) -> Record:
        paintings: Any = {name: self.images[name].sha256 for name in sorted(set(train.paintings))}
        if self.init_from is not None:
            parent = load_record(self.init_from)
            paintings = None if parent is None or parent.paintings is None else parent.paintings | paintings
        dataset = {
            "name": self.dataset.folder.resolve().name,
            "subset": self.subset,
            "fingerprint": self.dataset.fingerprint,
            "synthetic": self.dataset.synthetic,
            "captions": len(train),
            "paintings": len(set(train.paintings)),
        }
        accelerator = self.accelerator
        run = {
            "init_from": self.init_from and Path(self.init_from).name,
            "synthetic": self.model.config.synthetic,
            "device": accelerator.device.type,
            "processes": accelerator.num_processes,
            "threads": torch.get_num_threads(),
            "precision": accelerator.mixed_precision.replace("no", "float32"),
        }
        logger.info(f"Computing in {run['precision']} on {run['device']}.")
        return Record(self.speaker, self.recipe.model_dump(mode="json"), dataset, run, paintings=paintings)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        rates: Rates = {}
        for stream in self.model.streams:
            name = f"{stream}encoder"
            rates |= freeze_encoder(getattr(self.model, name), self.recipe.encoder_of(stream), name)
        return parameter_groups(self.model, self.recipe, rates)

    def _batches(self, train: Captions, validation: Captions) -> tuple[CaptionBatches, CaptionBatches]:
        inputs = ImageInputs.of(
            self.model,
            self.processor,
            [self.images[name] for name in dict.fromkeys(train.paintings + self._validation_paintings())],
            device=self.accelerator.device,
            dtype=DTYPES[self.accelerator.mixed_precision],
            tuned=[stream for stream in self.model.streams if self.recipe.encoder_of(stream).tune],
            regions=self.regions,
            processes=self.accelerator.state,
        )

        def batches(captions: Captions) -> CaptionBatches:
            return self.batches_class(
                Examples.of(captions, self.processor.tokenizer, self.recipe.text.truncate), self.images, inputs
            )

        return batches(train), batches(validation)

    def _validation_paintings(self) -> list[str]:
        """All of them: CIDEr also covers those whose captions fail the length filter."""
        if "validation" not in self.dataset.splits(self.subset):
            return []
        return self.dataset.rows(self.subset, "validation")["painting_id"].to_pylist()

    def _validate(self, wrapped: Any, cider: Scorer) -> dict[str, float]:
        batches = self.validation_batches
        if not len(batches.examples):
            return {}
        scores = {"nll": mean_nll(wrapped, batches, self.recipe.batch_size, self.accelerator)}
        if self.recipe.select_by == "cider" and len(set(batches.examples.captions.paintings)) >= MIN_DOCUMENTS:
            scores["cider"] = cider(self.model, self.processor, batches.image_inputs)
        return scores

    def _keep_best(self, record: Record) -> None:
        if self.accelerator.is_main_process:
            with saving_speaker(self.out / UNFINISHED / "best", self.model, self.processor, record):
                pass
