"""Whether an image-text model finds a caption's own image, among its look-alikes or beside its anchor."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from artemis_hf.errors import InputError
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.validation import as_list, as_predictions

IMAGE_TEXT_MODEL = "google/siglip2-base-patch16-224"
"""The default judge of `image_match_statistics` and `pair_statistics`."""
RIVALS = 24


class ImageTextEncoder(Protocol):
    """Each method gives one vector for each input, in the same space."""

    def encode_texts(self, texts: list[str], /) -> Any: ...

    def encode_images(self, images: list[Any], /) -> Any: ...


def image_match_statistics(
    predictions: Sequence[str],
    images: Sequence[Any],
    other_images: Sequence[Any] = (),
    *,
    model: str | ImageTextEncoder = IMAGE_TEXT_MODEL,
) -> Statistics:
    """Measure `image_match`, the share of captions that are nearer to their own image than to the 24 most like it.

    Those rivals are found by the model's own vectors. Where there are fewer other images, all of them are rivals.

    Args:
        predictions: The captions to score, one for each item.
        images: For each item, its image, as a path or a PIL image. An image may be given many times.
        other_images: More images among which to look for rivals.
        model: The Hub id or folder of an image-text model such as SigLIP or CLIP, or an object whose `encode_texts` and
            `encode_images` each turn a list into one vector for each entry.

    Raises:
        InputError: There are fewer than two different images.
    """
    predictions = as_predictions(predictions)
    images, encoder = as_list(images, "images", len(predictions)), _encoder(model)
    vectors, own = np.unique(_unit(encoder.encode_images([*images, *other_images])), axis=0, return_inverse=True)
    if len(vectors) < 2:
        raise InputError("Matching needs two or more different images. Score the captions of a whole set together.")
    from artemis_hf.features.search import Search

    rivals = Search(vectors).around(np.arange(len(vectors)), min(RIVALS, len(vectors) - 1)).rows
    texts = _unit(encoder.encode_texts(predictions))
    hits = [(vectors[rivals[row]] @ text).max() < vectors[row] @ text for text, row in zip(texts, own, strict=False)]
    return Statistics.mean("image_match", np.array(hits))


def pair_statistics(
    predictions: Sequence[str],
    images: Sequence[Any],
    anchor_images: Sequence[Any],
    *,
    model: str | ImageTextEncoder = IMAGE_TEXT_MODEL,
) -> Statistics:
    """Measure `pair_accuracy`, the share of captions that are nearer to their own image than to its anchor.

    A tie is a miss.

    Args:
        predictions: The captions to score, one for each item.
        images: For each item, its image, as a path or a PIL image.
        anchor_images: For each item, the look-alike that its image was set against.
        model: The Hub id or folder of an image-text model such as SigLIP or CLIP, or an object whose `encode_texts` and
            `encode_images` each turn a list into one vector for each entry.
    """
    predictions = as_predictions(predictions)
    both = as_list(images, "images", len(predictions)) + as_list(anchor_images, "anchor_images", len(predictions))
    encoder = _encoder(model)
    own, anchors = np.split(_unit(encoder.encode_images(both)), 2)
    return Statistics.mean("pair_accuracy", ((own - anchors) * _unit(encoder.encode_texts(predictions))).sum(1) > 0)


def _encoder(model: str | ImageTextEncoder) -> ImageTextEncoder:
    if isinstance(model, str):
        from artemis_hf.features.judges import ImageTextModel  # imports torch

        return ImageTextModel(model)
    if not (hasattr(model, "encode_texts") and hasattr(model, "encode_images")):
        raise InputError(f"The image-text model is {model!r}. Pass the Hub id or folder of a model like CLIP.")
    return model


def _unit(vectors: Any) -> np.ndarray:
    rows = np.asarray(vectors, np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
