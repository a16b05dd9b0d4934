"""Captions for a dataset's paintings, from their cached features."""

import logging
import time
from collections.abc import Sequence

from accelerate.utils import gather_object
from tqdm.auto import tqdm

from artemis_hf.captioning.speaker import Caption, Speaker
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.features.region_files import RegionFile

logger = logging.getLogger(__name__)

_BATCH_CAPTIONS = 64


def caption_paintings(
    speaker: Speaker,
    requests: Sequence[tuple[StoredImage, str]],
    regions: RegionFile | None = None,
    contrast: float = 0,
    read: ImageInputs | None = None,
) -> list[Caption]:
    """A caption for each image and emotion. Each distinct one is generated once; a plain speaker repeats its own.

    They are the very ones that `caption` would give, unless `read` has other features. Every process must call this.
    They share out whole batches, so their number does not change a caption.
    """
    model, processes = speaker.model, process_state()
    keys = [(image, emotion if speaker.emotions else None) for image, emotion in requests]
    distinct = list(dict.fromkeys(keys))
    read = read or ImageInputs.of(
        model, speaker.processor, [key[0] for key in keys], dtype=model.dtype, regions=regions
    )
    starts = range(0, len(distinct), _BATCH_CAPTIONS)[processes.process_index :: processes.num_processes]
    mine: list[tuple[int, Caption]] = []
    started = time.monotonic()
    for start in tqdm(starts, "Captions", unit="batch", leave=False, disable=not processes.is_main_process or None):
        images, emotions = zip(*distinct[start : start + _BATCH_CAPTIONS], strict=True)
        mine += enumerate(speaker.caption_features(read.features(model, images), emotions, contrast=contrast), start)
    by_key = {distinct[place]: caption for place, caption in gather_object(mine)}
    logger.info(f"After features, a caption took {1000 * (time.monotonic() - started) / max(1, len(distinct)):.1f} ms.")
    return [by_key[key] for key in keys]
