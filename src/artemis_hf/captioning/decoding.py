"""Captions for a dataset's paintings, from their cached features."""

from collections.abc import Sequence

from tqdm.auto import tqdm

from artemis_hf.captioning.speaker import Speaker
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.inputs import ImageInputs

_BATCH_CAPTIONS = 64


def caption_paintings(
    speaker: Speaker, read: ImageInputs, requests: Sequence[tuple[StoredImage, str]], contrast: float = 0
) -> list[str]:
    """A caption for each image and emotion. Each distinct one is generated once; a plain speaker repeats its own."""
    keys = [(image, emotion if speaker.emotions else None) for image, emotion in requests]
    distinct, texts = list(dict.fromkeys(keys)), []
    with tqdm(total=len(distinct), desc="Captions", unit="caption", leave=False, disable=None) as bar:
        for start in range(0, len(distinct), _BATCH_CAPTIONS):
            images, emotions = zip(*distinct[start : start + _BATCH_CAPTIONS], strict=True)
            captions = speaker.caption_features(read.features(speaker.model, images), emotions, contrast=contrast)
            texts += [caption.text for caption in captions]
            bar.update(len(images))
    by_key = dict(zip(distinct, texts, strict=True))
    return [by_key[key] for key in keys]
