"""A speaker's captions for an evaluation set, and the quick scores that training asks for."""

from typing import Any

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.data import PreparedDataset
from artemis_hf.evaluation.protocols import PROTOCOLS, EvalSet, build_eval_set
from artemis_hf.evaluation.scorer import Scorer
from artemis_hf.evaluation.scoring import ngram_measurement
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.features.region_files import RegionFile

_CARD_METRICS = ("bleu", "rouge_l", "cider", "diversity")


def caption_eval_set(speaker: Speaker, data: PreparedDataset, eval_set: EvalSet, **options: Any) -> list[str]:
    images = stored_images(data)
    requests = [(images[item.painting], item.emotion) for item in eval_set.items]
    return [caption.text for caption in caption_paintings(speaker, requests, **options)]


def validation_cider(speaker: Speaker, data: PreparedDataset, subset: str, read: ImageInputs) -> float:
    eval_set = build_eval_set(data, PROTOCOLS["default"], subset, "validation")
    return ngram_measurement(
        eval_set, caption_eval_set(speaker, data, eval_set, read=read), ["cider"]
    ).statistics.scores()["cider"]


def score_on_validation(
    speaker: Speaker, data: PreparedDataset, subset: str, regions: RegionFile | None
) -> dict[str, Any]:
    eval_set = build_eval_set(data, PROTOCOLS["default"], subset, "validation")
    captions, asked = (
        caption_eval_set(speaker, data, eval_set, regions=regions),
        "annotated" if speaker.emotions else "none",
    )
    summary = Scorer(data, eval_set, _CARD_METRICS).score("speaker", eval_set, captions, asked).summary()
    return {key: summary[key] for key in ("scores", "intervals", "signature")}
