"""Runs a frozen encoder over the images that its cache does not hold yet."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from accelerate import PartialState
from tqdm.auto import tqdm

from artemis_hf.cache import FeatureCache, cache_dir, weights_digest
from artemis_hf.data import PreparedDataset, open_image
from artemis_hf.devices import usable_cores
from artemis_hf.errors import InputError
from artemis_hf.models.modeling_precision import EncoderCopy, precision_name
from artemis_hf.models.processing_speaker import pixel_values

_CACHE_VERSION = 1
_SHARD_IMAGES = 1024  # what an interruption can cost


@dataclass(frozen=True)
class StoredImage:
    painting: str
    path: Path
    sha256: str


@dataclass(frozen=True)
class PixelReader:
    """Opens images and prepares them for one encoder. An object, so that data-loader workers can be sent it."""

    image_processor: Any

    def __call__(self, images: Sequence[StoredImage]) -> torch.Tensor:
        return pixel_values(self.image_processor, [open_image(image.path) for image in images])


@dataclass(frozen=True)
class FeatureReader:
    cache: FeatureCache

    def __call__(self, images: Sequence[StoredImage]) -> torch.Tensor:
        return torch.from_numpy(self.cache.get([image.sha256 for image in images]))


def stored_images(dataset: PreparedDataset) -> dict[str, StoredImage]:
    """Each painting's image, by `painting_id`."""
    return {image.painting: image for image in listed_images(dataset.paintings(), dataset.folder)}


def listed_images(paintings: pa.Table, folder: Path) -> list[StoredImage]:
    columns = (paintings[name].to_pylist() for name in ("painting_id", "file_name", "image_sha256"))
    return [StoredImage(painting, folder / name, digest) for painting, name, digest in zip(*columns, strict=True)]


def cached_features(
    encoder: Any,
    image_processor: Any,
    images: Sequence[StoredImage],
    *,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
    processes: PartialState | None = None,
) -> FeatureReader:
    """Make sure that the cache holds every image. With `processes`, all of them call this and share the work."""
    cache = FeatureCache(cache_dir("features") / encoder_fingerprint(encoder, image_processor, dtype))
    distinct = list({image.sha256: image for image in images}.values())
    if processes is not None and processes.num_processes > 1:
        share = distinct[processes.process_index :: processes.num_processes]
        _extract(encoder, image_processor, share, cache, device, dtype)
        processes.wait_for_everyone()
        cache.refresh()
    # After sharing, something is left only on machines that do not share a disk.
    _extract(encoder, image_processor, distinct, cache, device, dtype)
    return FeatureReader(cache)


def encoder_fingerprint(encoder: Any, image_processor: Any, dtype: torch.dtype = torch.float32) -> str:
    """A hash of all that decides the features. The encoder's name does not: weights under a name can change."""
    description = {key: value for key, value in encoder.description.items() if key not in ("name", "precision")}
    pixels = json.loads(image_processor.to_json_string())
    pixels = {key: value for key, value in pixels.items() if key not in ("auto_map", "processor_class")}
    identity = [_CACHE_VERSION, description, pixels, str(dtype), weights_digest(encoder.state_dict())]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:24]


def _extract(
    encoder: Any,
    image_processor: Any,
    images: Sequence[StoredImage],
    cache: FeatureCache,
    device: torch.device,
    dtype: torch.dtype,
) -> None:
    if not (missing := [image for image in images if image.sha256 not in cache]):
        return
    encode, read = EncoderCopy(encoder, dtype, device), PixelReader(image_processor)
    size, threads = 16 if device.type == "cpu" else 64, min(usable_cores(), 16)
    with (
        ThreadPoolExecutor(threads) as pool,
        tqdm(total=len(missing), desc="Features", unit="image", disable=None) as bar,
    ):
        spread = map if device.type == "cpu" else pool.map
        for start in range(0, len(missing), _SHARD_IMAGES):
            shard, parts = missing[start : start + _SHARD_IMAGES], []
            for batch in (shard[at : at + size] for at in range(0, len(shard), size)):
                # The features stay on the device, which then works on while the next images are read.
                parts.append(encode(torch.cat(list(spread(read, ([image] for image in batch))))))
                bar.update(len(batch))
            features = np.concatenate([part.cpu().numpy() for part in parts])
            if not np.isfinite(features).all():
                raise InputError(
                    f"The encoder {encoder.description['name']!r} gives values that are not finite in "
                    f"{precision_name(dtype)}. Use --set precision=float32, or another encoder."
                )
            cache.add([image.sha256 for image in shard], features)
