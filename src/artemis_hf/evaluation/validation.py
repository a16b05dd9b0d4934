"""A speaker's captions for an exam, and the quick scores that training asks for."""

from typing import Any

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.data import PreparedDataset
from artemis_hf.evaluation.panel import Panel
from artemis_hf.evaluation.protocols import PROTOCOLS, Exam, build_exam
from artemis_hf.evaluation.scoring import ngram_measurement
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.features.region_files import RegionFile

_CARD_METRICS = ("bleu", "rouge_l", "cider", "diversity")


def caption_exam(speaker: Speaker, data: PreparedDataset, exam: Exam, **options: Any) -> list[str]:
    images = stored_images(data)
    requests = [(images[item.painting], item.emotion) for item in exam.items]
    return [caption.text for caption in caption_paintings(speaker, requests, **options)]


def validation_cider(speaker: Speaker, data: PreparedDataset, subset: str, read: ImageInputs) -> float:
    exam = build_exam(data, PROTOCOLS["default"], subset, "validation")
    return ngram_measurement(exam, caption_exam(speaker, data, exam, read=read), ["cider"]).statistics.scores()["cider"]


def score_on_validation(
    speaker: Speaker, data: PreparedDataset, subset: str, regions: RegionFile | None
) -> dict[str, Any]:
    exam = build_exam(data, PROTOCOLS["default"], subset, "validation")
    captions, asked = caption_exam(speaker, data, exam, regions=regions), "annotated" if speaker.emotions else "none"
    summary = Panel(data, exam, _CARD_METRICS).score("speaker", exam, captions, asked).summary()
    return {key: summary[key] for key in ("scores", "intervals", "signature")}
