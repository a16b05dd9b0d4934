"""Features for a user's pictures. None is encoded twice, and nothing about them is written to disk."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from PIL import Image
from torch import Tensor

from artemis_hf.data.images import Picture, as_rgb, open_image
from artemis_hf.features.cache import FeatureCache
from artemis_hf.features.extraction import StoredImage, encoder_fingerprint
from artemis_hf.models.modeling_precision import weights_sample, working_dtype
from artemis_hf.models.processing_speaker import pixel_values
from artemis_hf.storage import cache_dir

_RECENT_IMAGES = 64
_LARGEST_STORED_BYTES = 2**20  # a dataset's images are smaller, so a larger file is not worth hashing

_recent: OrderedDict[tuple[str, bytes], Tensor] = OrderedDict()
_recent_lock = threading.Lock()
_caches: WeakKeyDictionary[Any, tuple[Any, str, FeatureCache | None]] = WeakKeyDictionary()


def open_known(path: Path) -> Image.Image:
    """As `open_image`, and the image remembers its file, by which the cache may know it."""
    image = open_image(path)
    if path.is_file() and path.stat().st_size <= _LARGEST_STORED_BYTES:
        image.info["stored"] = StoredImage(path.name, path, hashlib.sha256(path.read_bytes()).hexdigest())
    return image


@dataclass(frozen=True)
class Seen:
    """A picture's pixel values for each encoder, and the hash of its file, if it came from one."""

    pixels: dict[str, Tensor]
    sha256: str | None

    @classmethod
    def of(cls, picture: Picture, to_pixels: Callable[[Image.Image], Any]) -> "Seen":
        """The picture itself is not kept: a batch of full-size photographs can fill the memory."""
        picture = open_known(Path(picture)) if isinstance(picture, str | Path) else picture
        stored = picture.info.get("stored") if isinstance(picture, Image.Image) else None
        return cls(dict(to_pixels(as_rgb(picture))), stored.sha256 if isinstance(stored, StoredImage) else None)

    @classmethod
    def by(cls, picture: Picture, image_processor: Any) -> "Seen":
        return cls.of(picture, lambda image: {"pixel_values": pixel_values(image_processor, image)})


@torch.no_grad()
def picture_features(
    encoder: Any,
    image_processor: Any,
    pictures: Sequence[Seen],
    own: torch.dtype,
    device: torch.device,
    name: str = "pixel_values",
) -> Tensor:
    """What the encoder gives for the pixel values called `name`. `own` and `device` are those of its weights.

    They come from the cache that training and indexing fill, or from any like encoder's recent work in this process.
    """
    fingerprint, cache = _cache_of(encoder, image_processor, working_dtype(encoder, own, device))
    pixels = [picture.pixels[name] for picture in pictures]
    keys = [(fingerprint, hashlib.sha256(each.float().numpy().tobytes()).digest()) for each in pixels]
    with _recent_lock:
        found = {key: _recent[key] for key in keys if key in _recent}
    for key, picture in zip(keys, pictures, strict=True):
        if cache is not None and picture.sha256 is not None and picture.sha256 in cache:
            with suppress(OSError):  # the cache may be emptied while a demo runs
                found[key] = torch.from_numpy(cache.get([picture.sha256])[0])
    if new := {key: each for key, each in zip(keys, pixels, strict=True) if key not in found}:
        found |= zip(new, encoder(torch.cat(list(new.values())).to(device, own)).cpu(), strict=True)
    with _recent_lock:
        for key, features in found.items():
            _recent[key] = features
            _recent.move_to_end(key)
        while len(_recent) > _RECENT_IMAGES:
            _recent.popitem(last=False)
    return torch.stack([found[key].to(own) for key in keys]).to(device)


def _cache_of(encoder: Any, image_processor: Any, dtype: torch.dtype) -> tuple[str, FeatureCache | None]:
    """With the encoder's fingerprint, which is kept because it takes as long as encoding an image."""
    state = dtype, weights_sample(encoder), image_processor.to_json_string()
    if encoder not in _caches or _caches[encoder][0] != state:
        fingerprint, cache = encoder_fingerprint(encoder, image_processor, dtype), None
        with suppress(OSError):  # captioning needs no home folder that can be written
            cache = FeatureCache(cache_dir("features") / fingerprint)
        _caches[encoder] = state, fingerprint, cache
    return _caches[encoder][1:]
