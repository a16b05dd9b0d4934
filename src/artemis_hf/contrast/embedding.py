"""One vector for each stored image."""

from collections.abc import Sequence

import numpy as np

from artemis_hf.features.devices import process_state
from artemis_hf.features.encoders import Encoder
from artemis_hf.features.extraction import StoredImage, cached_features

_CHUNK = 1024


def embed_images(encoder: Encoder, images: Sequence[StoredImage]) -> np.ndarray:
    """[images, size]: the encoder's summaries, in float32 so that they do not depend on the machine."""
    read = cached_features(encoder.module, encoder.image_processor, images, device=process_state().device)
    vectors = np.empty((len(images), encoder.description["size"]), np.float32)
    for start in range(0, len(images), _CHUNK):
        vectors[start : start + _CHUNK] = read(images[start : start + _CHUNK])[:, 0]
    return vectors
