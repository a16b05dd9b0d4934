"""Captions for a dataset's paintings, from their cached features."""

import json
import logging
import time
from collections.abc import Sequence

from accelerate.utils import broadcast_object_list, gather_object
from tqdm.auto import tqdm

from artemis_hf.cache import DiskCache
from artemis_hf.captioning.speaker import Caption, Speaker
from artemis_hf.devices import process_state
from artemis_hf.features.extraction import ImageInputs, StoredImage
from artemis_hf.features.region_files import RegionFile

logger = logging.getLogger(__name__)

_BATCH_CAPTIONS = 64


def caption_paintings(
    speaker: Speaker,
    requests: Sequence[tuple[StoredImage, str]],
    regions: RegionFile | None = None,
    read: ImageInputs | None = None,
    cache: DiskCache | None = None,
) -> list[Caption]:
    """A caption for each image and emotion. Each distinct one is generated once; a plain speaker repeats its own.

    They are the very ones that `caption` would give, unless `read` has other features. Every process must call this.
    They share out whole batches, so their number does not change a caption. `cache` keeps each batch for a later call.
    """
    model, processes = speaker.model, process_state()
    keys = [(image, emotion if speaker.emotions else None) for image, emotion in requests]
    names = {key: f"{key[0].sha256}/{key[1]}" for key in keys}
    (kept,) = broadcast_object_list([cache.read(names.values()) if cache and processes.is_main_process else {}])
    by_key = {key: Caption(**json.loads(kept[name])) for key, name in names.items() if name in kept}
    if not (distinct := [key for key in names if key not in by_key]):
        return [by_key[key] for key in keys]
    read = read or ImageInputs.of(model, speaker.processor, [key[0] for key in distinct], regions=regions)
    starts = range(0, len(distinct), _BATCH_CAPTIONS)[processes.process_index :: processes.num_processes]
    mine: list[tuple[int, Caption]] = []
    started = time.monotonic()
    for start in tqdm(starts, "Captions", unit="batch", leave=False, disable=not processes.is_main_process or None):
        images, emotions = zip(*(batch := distinct[start : start + _BATCH_CAPTIONS]), strict=True)
        captions = speaker.caption_features(read.features(model, images), emotions)
        mine += enumerate(captions, start)
        if cache:
            cache.write(
                {names[key]: json.dumps(vars(each)).encode() for key, each in zip(batch, captions, strict=True)}
            )
    by_key |= {distinct[place]: caption for place, caption in gather_object(mine)}
    logger.info(f"After features, a caption took {1000 * (time.monotonic() - started) / len(distinct):.1f} ms.")
    return [by_key[key] for key in keys]
