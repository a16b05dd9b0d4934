"""An evaluation run: speakers caption a split, and are scored beside controls."""

import json
import logging
import shutil
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.captioning.reranking import require_strength
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import EMOTIONS, FEELINGS
from artemis_hf.errors import InputError
from artemis_hf.experiments.fixed_sentence import best_fixed_sentence
from artemis_hf.experiments.panel import Panel
from artemis_hf.experiments.protocols import PROTOCOLS, Task, build_task, find_protocol
from artemis_hf.experiments.report import render_report
from artemis_hf.experiments.scoring import Result, compare
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import StoredImage, stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.features.region_files import RegionFile
from artemis_hf.storage import atomic_folder, require_own_folder, write_json
from artemis_hf.training.checkpoints import check_source, load_record

logger = logging.getLogger(__name__)

SCORES, _CAPTIONS, _REPORT = "scores.json", "captions", "report.html"


def evaluate(
    models: str | Path | Sequence[str | Path],
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    split: str | None = None,
    protocol: str = "default",
    metrics: Sequence[str] | None = None,
    classifier: str | None = None,
    contrast: float | Sequence[float] = 0,
    paintings: int | None = None,
    regions: str | Path | None = None,
    region_ids: str | Path | None = None,
    out: str | Path | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Score speakers on a split. `out` gets the returned scores as JSON, every caption, and an HTML report.

    `subset` and `split` default to the protocol's. `classifier` is the judge of `emotional_alignment`. `regions` and
    `region_ids` are for speakers that were trained on precomputed features. Each speaker is scored at each strength
    of `contrast`, on a seeded sample of `paintings` if that is set. Under `accelerate launch`, the processes share
    the features and the captions, the first one scores them, and each returns the scores.
    """
    sources = name_models([models] if isinstance(models, str | Path) else models)
    if out is not None:
        require_own_folder(Path(out), SCORES, "an evaluation", key="controls")
    region_file = RegionFile.of(regions, region_ids)
    data = PreparedDataset(dataset)
    task = build_task(data, find_protocol(protocol), subset, split)
    task = task if paintings is None else task.sample(paintings)
    strengths = list(dict.fromkeys(contrast if isinstance(contrast, Sequence) else [contrast]))
    for strength in strengths:
        require_strength(strength)
    images, processes = stored_images(data), process_state()
    panel = None
    if processes.is_main_process:  # before any caption, so that a wrong metric or judge costs no time
        panel = Panel(data, task, metrics, classifier, processes.device, sampled=paintings is not None)
    notes = _task_notes(data, task)

    captioned = []
    for name, source in sources.items():
        logger.info(f"Captioning {len(task.items):,} items of {task.split} with {name}.")
        speaker = Speaker.load(source, trust_remote_code=trust_remote_code)
        notes += _speaker_notes(name, source, speaker, task, images)
        emotion_source = task.protocol.emotion_source if speaker.emotions else "none"
        for strength in strengths:
            try:
                speaker.require_contrast(strength)
            except InputError as error:
                if 0 not in strengths:
                    raise
                notes.append(f"{name} is scored without contrast only. {error}")
                continue
            captions = caption_task(speaker, task, images, region_file, strength)
            row = f"{name}, contrast {strength:g}" if strength else name
            captioned.append((row, task, captions, emotion_source))

    summary = None
    if panel is not None:
        speakers, controls = [panel.score(*each) for each in captioned], _controls(data, task, panel, notes)
        summary = _summary(data, task, speakers, controls, notes + panel.notes)
        if out is not None:
            _write(Path(out), summary, speakers + controls, render_report(summary, speakers, controls, images))
    return broadcast_object_list([summary])[0]


def _summary(
    data: PreparedDataset, task: Task, speakers: list[Result], controls: list[Result], notes: list[str]
) -> dict[str, Any]:
    return {
        "protocol": task.protocol.name,
        "approximate": task.approximate,
        "dataset": data.folder.resolve().name,
        "synthetic": data.synthetic,
        "subset": task.subset,
        "split": task.split,
        "paintings": len(task.annotations),
        "items": {name: count for name in EMOTIONS if (count := Counter(item.emotion for item in task.items)[name])},
        "models": [result.summary() for result in speakers],
        "controls": [result.summary() for result in controls],
        "comparisons": [compare(*pair) for pair in combinations(speakers, 2)],
        "notes": notes,
    }


def caption_task(
    speaker: Speaker, task: Task, images: Mapping[str, StoredImage], regions: RegionFile | None, contrast: float = 0
) -> list[str]:
    """The speaker's caption for each item: the very ones that `caption` would give. Every process must call this."""
    needed = [images[painting] for painting in task.annotations]
    model = speaker.model
    read = ImageInputs.of(
        model,
        speaker.processor,
        needed,
        device=model.device,
        dtype=model.dtype,
        regions=regions,
        processes=process_state(),
    )
    requests = [(images[item.painting], item.emotion) for item in task.items]
    started = time.monotonic()
    captions = caption_paintings(speaker, read, requests, contrast)
    logger.info(f"After features, a caption took {1000 * (time.monotonic() - started) / len(captions):.1f} ms.")
    return captions


def name_models(sources: Sequence[str | Path]) -> dict[str, str | Path]:
    """The shortest ends of their paths that tell the models apart."""
    if not sources:
        raise InputError("No model was given. Name a folder made by `artemis-hf train`.")
    for source in sources:
        check_source(source)
    parts = {Path(source).resolve().parts if Path(source).exists() else (str(source),): source for source in sources}
    depth = next(n for n in range(1, max(map(len, parts)) + 1) if len({path[-n:] for path in parts}) == len(parts))
    return {"/".join(path[-depth:]): source for path, source in parts.items()}


def _task_notes(data: PreparedDataset, task: Task) -> list[str]:
    notes = []
    if data.synthetic:
        notes.append("The dataset is the synthetic gallery: these scores show that things work, not how well.")
    if task.approximate:
        notes.append(
            f"Approximate: {task.protocol.name} scores against spell-checked references, which this dataset lacks. "
            "Prepare it from the authors' preprocessed CSV to have them."
        )
    return notes


def _speaker_notes(
    name: str, source: str | Path, speaker: Speaker, task: Task, images: Mapping[str, StoredImage]
) -> list[str]:
    notes = [f"{name} was trained on the synthetic gallery."] * speaker.synthetic
    if not speaker.trained:
        return [f"{name} was not trained on ArtEmis, and may have seen these paintings in its own training."]
    record = load_record(source)
    if record is None or record.paintings is None:
        return [*notes, f"The training paintings of {name} are unknown, so they may overlap with {task.split}."]
    hashes = set(record.paintings.values())
    if seen := sum(painting in record.paintings or images[painting].sha256 in hashes for painting in task.annotations):
        notes.append(
            f"Overlap: {name} was trained on {seen:,} of these {len(task.annotations):,} paintings (the same name or "
            "the same image), so its scores are too high."
        )
    return notes


def _controls(data: PreparedDataset, task: Task, panel: Panel, notes: list[str]) -> list[Result]:
    controls = []
    if {"train", "validation"} <= set(data.splits("full")):
        validation = build_task(data, PROTOCOLS["default"], None, "validation")
        sentence = best_fixed_sentence(data.rows("full", "train")["utterance"].to_pylist(), validation.items)
        controls.append(panel.score("fixed sentence", task, [sentence] * len(task.items), "none"))
    else:
        notes.append("There is no fixed-sentence control: it needs a train and a validation split.")
    if "emotional_alignment" in panel.judges:  # shows how little it takes to have an emotion heard
        sentences = [f"This makes me feel {FEELINGS[item.emotion]}." for item in task.items]
        controls.append(panel.score("nine emotion sentences", task, sentences, task.protocol.emotion_source))
    annotator_task, captions = task.by_annotator()
    if captions:
        controls.append(panel.score("one annotator", annotator_task, captions, "annotated"))
    else:
        notes.append("There is no annotator control: it needs paintings with several captions.")
    return controls


def _write(out: Path, summary: dict[str, Any], results: Sequence[Result], report: str) -> None:
    with atomic_folder(out, (SCORES, _CAPTIONS, _REPORT)) as folder:
        (folder / _CAPTIONS).mkdir()
        if (out / _CAPTIONS).is_dir():  # the user may keep other systems' captions there
            shutil.copytree(out / _CAPTIONS, folder / _CAPTIONS, symlinks=True, dirs_exist_ok=True)
            before = json.loads((out / SCORES).read_bytes())
            for row in before["models"] + before["controls"]:
                captions_file(folder, row["name"]).unlink(missing_ok=True)
        for result in results:
            _write_captions(captions_file(folder, result.name), result)
        write_json(folder / SCORES, summary)
        (folder / _REPORT).write_text(report, encoding="utf-8")


def captions_file(folder: Path, name: str) -> Path:
    return folder / _CAPTIONS / f"{name.replace('/', '--').replace(', ', '-').replace(' ', '-')}.jsonl"


def _write_captions(path: Path, result: Result) -> None:
    with path.open("w", encoding="utf-8") as file:
        for item, caption in zip(result.task.items, result.captions, strict=True):
            row = {
                "painting_id": item.painting,
                "emotion": item.emotion,
                "prediction": result.task.protocol.written(caption),
                "references": item.references,
                "reference_emotions": item.reference_emotions,
            }
            file.write(json.dumps(row, ensure_ascii=False) + "\n")
