"""Train a speaker, score it on validation, and save it with its card."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.evaluation.columns import HEADLINE, LABELS, format_score
from artemis_hf.evaluation.panel import Panel
from artemis_hf.evaluation.protocols import PROTOCOLS, Exam, build_exam
from artemis_hf.evaluation.run import caption_exam
from artemis_hf.evaluation.scoring import ngram_measurement
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.features.region_files import RegionFile
from artemis_hf.hub.model_card import save_with_card
from artemis_hf.training.assembly import continued_recipe
from artemis_hf.training.checkpoints import LOGS, UNFINISHED, load_record, require_model_folder
from artemis_hf.training.hardware import start_accelerator
from artemis_hf.training.known_paintings import sample_paintings
from artemis_hf.training.recipe import Recipe, load_recipe, speaker_of
from artemis_hf.training.resuming import changed_settings
from artemis_hf.training.run import Run
from artemis_hf.training.vlm_run import VlmRun

logger = logging.getLogger(__name__)

_CARD_METRICS = ("bleu", "rouge_l", "cider", "diversity")


def train(
    model: str | None = None,
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    recipe: str | Path = "default",
    settings: Mapping[str, Any] | None = None,
    init_from: str | Path | None = None,
    regions: str | Path | None = None,
    region_ids: str | Path | None = None,
    resume: bool = False,
    out: str | Path | None = None,
) -> Path:
    """Train the speaker `model`, by default SAT, and return its folder, by default `runs/MODEL`.

    `settings` override the recipe's, by dotted name: `{"config.dropout": 0.2}`. A speaker that is already in the
    folder stays there until this one is finished.
    """
    if init_from is None:
        plan = load_recipe(model or "sat", recipe, settings or {})
        name = speaker_of(plan, recipe)
    else:
        name, plan = continued_recipe(init_from, model, recipe, dict(settings or {}))
    run_class = Run if plan.lora is None else VlmRun
    run_class.check(plan)
    if init_from is None and (plan.self_critical is not None or (plan.config.get("listener") and not plan.epochs)):
        raise InputError(f"The recipe {recipe} is a second stage. Give a trained speaker with --init-from.")
    folder = Path(out or Path("runs") / name)
    require_model_folder(folder)
    if init_from is not None and Path(init_from).resolve() == folder.resolve():
        raise InputError(f"The tuned speaker would replace {init_from}, which it starts from. Choose another --out.")
    region_file = RegionFile.of(regions, region_ids)
    data = PreparedDataset(dataset)
    subset = subset or data.default_subset
    if resume and _is_finished(folder, data, subset, plan):
        logger.info(f"{folder} is finished: there is nothing to resume.")
        return folder

    usage = data.usage_note(subset)
    accelerator = start_accelerator(plan, folder / LOGS)
    logger.info(usage + " This is the synthetic gallery." * data.synthetic)
    try:
        run = run_class(name, plan, data, subset, folder, init_from, region_file, accelerator)
        trained, processor, record = run.train(resume, partial(_validation_cider, data, subset))
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    if "validation" in data.splits(subset):
        record.validation |= _score(Speaker(trained, processor), data, subset, region_file)
        logger.info(f"Validation{' (synthetic gallery)' * data.synthetic}: {_figures(record.validation)}")
    if accelerator.is_main_process:
        discard = (UNFINISHED,) if plan.max_steps is None else ()  # a run that was told where to stop can go on
        known = (
            sample_paintings(trained, run.train_batches, plan.seed) if trained.why_no_likelihoods() is None else None
        )
        save_with_card(folder, trained, processor, record, discard, known)
    accelerator.wait_for_everyone()
    logger.info(f"Saved the speaker in {folder}.")
    return folder


def _is_finished(folder: Path, data: PreparedDataset, subset: str, recipe: Recipe) -> bool:
    record = load_record(folder) if folder.is_dir() and not (folder / UNFINISHED).exists() else None
    if record is None:
        return False
    changed = changed_settings(record.recipe, recipe)
    if changed or (record.dataset.get("fingerprint"), record.dataset.get("subset")) != (data.fingerprint, subset):
        raise InputError(
            f"{folder} is a finished run with other settings or data, so it cannot be resumed. "
            f"To train it further, use --init-from {folder} and another --out."
        )
    return True


def _validation_exam(data: PreparedDataset, subset: str) -> Exam:
    return build_exam(data, PROTOCOLS["default"], subset, "validation")


def _validation_cider(data: PreparedDataset, subset: str, model: Any, processor: Any, read: ImageInputs) -> float:
    exam = _validation_exam(data, subset)
    images = stored_images(data)
    requests = [(images[item.painting], item.emotion) for item in exam.items]
    captions = caption_paintings(Speaker(model, processor), read, requests)
    return ngram_measurement(exam, captions, ["cider"]).statistics.scores()["cider"]


def _score(speaker: Speaker, data: PreparedDataset, subset: str, regions: RegionFile | None) -> dict[str, Any]:
    exam = _validation_exam(data, subset)
    captions = caption_exam(speaker, exam, stored_images(data), regions)
    panel = Panel(data, exam, _CARD_METRICS)
    summary = panel.score("speaker", exam, captions, "annotated" if speaker.emotions else "none").summary()
    return {key: summary[key] for key in ("scores", "intervals", "signature")}


def _figures(validation: Mapping[str, Any]) -> str:
    scores = validation["scores"]
    figures = [f"{LABELS[key]} {format_score(key, scores[key])}" for key in HEADLINE if key in scores]
    if "nll" in validation:
        figures.append(
            f"NLL {validation['nll']:.3f} ({validation['nll_shuffled_images']:.3f} with the images shuffled)"
        )
    return ", ".join(figures)
