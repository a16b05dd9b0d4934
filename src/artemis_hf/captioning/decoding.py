"""Captions from inputs that are already at hand: encoded images, or a dataset's paintings."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from tqdm.auto import tqdm

from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.inputs import ImageInputs

_BATCH_CAPTIONS = 64


def generate_ids(
    model: Any, processor: Any, inputs: Mapping[str, torch.Tensor], emotions: Sequence[str | None], **generation: Any
) -> torch.Tensor:
    generation = {"num_return_sequences": 1} | generation | {"return_dict_in_generate": False}
    return model.generate(**inputs, emotion_ids=processor.emotion_ids(emotions), **generation)


def caption_paintings(
    model: Any, processor: Any, read: ImageInputs, requests: Sequence[tuple[StoredImage, str]]
) -> list[str]:
    """A caption for each image and emotion. Each distinct one is generated once; a plain speaker repeats its own."""
    keys = [(image, emotion if processor.emotions else None) for image, emotion in requests]
    distinct, texts = list(dict.fromkeys(keys)), []
    with tqdm(total=len(distinct), desc="Captions", unit="caption", leave=False, disable=None) as bar:
        for start in range(0, len(distinct), _BATCH_CAPTIONS):
            images, emotions = zip(*distinct[start : start + _BATCH_CAPTIONS], strict=True)
            ids = generate_ids(model, processor, read(images), emotions)
            texts += processor.batch_decode(ids, skip_special_tokens=True)
            bar.update(len(images))
    by_key = dict(zip(distinct, texts, strict=True))
    return [by_key[key] for key in keys]
