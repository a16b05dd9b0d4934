"""An evaluation run: speakers caption a split, and are scored beside controls."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.loading import name_models
from artemis_hf.captioning.records import load_record
from artemis_hf.captioning.reranking import require_strength
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.evaluation.controls import score_controls
from artemis_hf.evaluation.panel import Panel
from artemis_hf.evaluation.protocols import Exam, build_exam, find_protocol
from artemis_hf.evaluation.report import SCORES, write_evaluation
from artemis_hf.evaluation.scoring import Result, compare
from artemis_hf.evaluation.validation import caption_exam
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import StoredImage, stored_images
from artemis_hf.features.region_files import RegionFile
from artemis_hf.storage import require_own_folder

logger = logging.getLogger(__name__)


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
    if out is not None:
        require_own_folder(Path(out), SCORES, "an evaluation", key="controls")
    sources = name_models([models] if isinstance(models, str | Path) else models)
    region_file = RegionFile.of(regions, region_ids)
    data = PreparedDataset(dataset)
    exam = build_exam(data, find_protocol(protocol), subset, split)
    exam = exam if paintings is None else exam.sample(paintings)
    strengths = list(dict.fromkeys(contrast if isinstance(contrast, Sequence) else [contrast]))
    for strength in strengths:
        require_strength(strength)
    images, processes = stored_images(data), process_state()
    # Before any caption, so that a wrong metric or judge costs no time.
    panel = Panel(data, exam, metrics, classifier) if processes.is_main_process else None
    notes = _exam_notes(data, exam)

    captioned, decoding = [], []
    for name, source in sources.items():
        logger.info(f"Captioning {len(exam.items):,} items of {exam.split} with {name}.")
        speaker = Speaker.load(source, trust_remote_code=trust_remote_code)
        notes += _speaker_notes(name, source, speaker, exam, images)
        emotion_source = exam.protocol.emotion_source if speaker.emotions else "none"
        for strength in strengths:
            try:
                speaker.require_contrast(strength)
            except InputError as error:
                if 0 not in strengths:
                    raise
                notes.append(f"{name} is scored without contrast only. {error}")
                continue
            captions = caption_exam(speaker, data, exam, regions=region_file, contrast=strength)
            row = f"{name}, contrast {strength:g}" if strength else name
            captioned.append((row, exam, captions, emotion_source))
            decoding.append({"model": name, "contrast": strength})

    summary = None
    if panel is not None:
        speakers, controls = [panel.score(*each) for each in captioned], score_controls(data, exam, panel, notes)
        summary = _summary(data, exam, speakers, controls, notes + panel.notes)
        summary["models"] = [row | how for row, how in zip(summary["models"], decoding, strict=True)]
        if out is not None:
            write_evaluation(Path(out), summary, speakers, controls, images)
    return broadcast_object_list([summary])[0]


def _summary(
    data: PreparedDataset, exam: Exam, speakers: list[Result], controls: list[Result], notes: list[str]
) -> dict[str, Any]:
    counts = Counter(item.emotion for item in exam.items)
    return {
        "format_version": 1,
        "protocol": exam.protocol.name,
        "approximate": exam.approximate,
        "dataset": data.folder.resolve().name,
        "synthetic": data.synthetic,
        "subset": exam.subset,
        "split": exam.split,
        "paintings": len(exam.annotations),
        "items_by_emotion": {name: counts[name] for name in EMOTIONS if counts[name]},
        "models": [result.summary() for result in speakers],
        "controls": [result.summary() for result in controls],
        "comparisons": [compare(*pair) for pair in combinations(speakers, 2)],
        "notes": notes,
    }


def _exam_notes(data: PreparedDataset, exam: Exam) -> list[str]:
    notes = []
    if data.synthetic:
        notes.append("The dataset is the synthetic gallery: these scores show that things work, not how well.")
    if exam.approximate:
        notes.append(
            f"Approximate: {exam.protocol.name} scores against spell-checked references, which this dataset lacks. "
            "Prepare it from the authors' preprocessed CSV to have them."
        )
    return notes


def _speaker_notes(
    name: str, source: str | Path, speaker: Speaker, exam: Exam, images: Mapping[str, StoredImage]
) -> list[str]:
    notes = [f"{name} was trained on the synthetic gallery."] if speaker.synthetic else []
    if not speaker.trained:
        return [f"{name} was not trained on ArtEmis, and may have seen these paintings in its own training."]
    record = load_record(source)
    if record is None or record.paintings is None:
        return [*notes, f"The training paintings of {name} are unknown, so they may overlap with {exam.split}."]
    hashes = set(record.paintings.values())
    if seen := sum(painting in record.paintings or images[painting].sha256 in hashes for painting in exam.annotations):
        notes.append(
            f"Overlap: {name} was trained on {seen:,} of these {len(exam.annotations):,} paintings (the same name or "
            "the same image), so its scores are too high."
        )
    return notes
