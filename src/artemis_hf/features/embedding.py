"""One vector for each stored image."""

from collections.abc import Sequence

import numpy as np
import torch

from artemis_hf.features.devices import process_state
from artemis_hf.features.encoders import Encoder
from artemis_hf.features.extraction import StoredImage, cached_features

_CHUNK = 1024


def embed_images(encoder: Encoder, images: Sequence[StoredImage], dtype: torch.dtype) -> np.ndarray:
    """[images, size]: the encoder's summaries."""
    device = process_state().device
    read = cached_features(encoder.module, encoder.image_processor, images, device=device, dtype=dtype)
    vectors = np.empty((len(images), encoder.description["size"]), np.float32)
    for start in range(0, len(images), _CHUNK):
        vectors[start : start + _CHUNK] = read(images[start : start + _CHUNK])[:, 0]
    return vectors
