"""Captions for a dataset's paintings, from their cached features."""

from collections.abc import Sequence

from accelerate.utils import gather_object
from tqdm.auto import tqdm

from artemis_hf.captioning.speaker import Speaker
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.inputs import ImageInputs

_BATCH_CAPTIONS = 64


def caption_paintings(
    speaker: Speaker, read: ImageInputs, requests: Sequence[tuple[StoredImage, str]], contrast: float = 0
) -> list[str]:
    """A caption for each image and emotion. Each distinct one is generated once; a plain speaker repeats its own.

    Every process must call this. They share out whole batches, so their number does not change a caption.
    """
    keys = [(image, emotion if speaker.emotions else None) for image, emotion in requests]
    distinct, processes = list(dict.fromkeys(keys)), process_state()
    starts = range(0, len(distinct), _BATCH_CAPTIONS)[processes.process_index :: processes.num_processes]
    mine: list[tuple[int, str]] = []
    for start in tqdm(starts, "Captions", unit="batch", leave=False, disable=not processes.is_main_process or None):
        images, emotions = zip(*distinct[start : start + _BATCH_CAPTIONS], strict=True)
        captions = speaker.caption_features(read.features(speaker.model, images), emotions, contrast=contrast)
        mine += enumerate((caption.text for caption in captions), start)
    by_key = dict(zip(distinct, (text for _, text in sorted(gather_object(mine))), strict=True))
    return [by_key[key] for key in keys]
