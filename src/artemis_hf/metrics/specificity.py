"""Specificity: does a caption fit its own painting better than the paintings that look like it?"""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from artemis_hf.errors import InputError
from artemis_hf.metrics.ragged import number
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.validation import as_list, as_predictions, as_strings, check_mapping
from artemis_hf.pretrained import loading

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
"""The default judge of `specificity_statistics`."""
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class SentenceEncoder(Protocol):
    """Anything that turns sentences into vectors, such as a sentence-transformers model."""

    def encode(self, sentences: list[str], /) -> Any:
        """Return one vector for each sentence, `[sentences, size]`.

        Args:
            sentences: The texts to encode.
        """


_Centroids = dict[tuple[str, ...], np.ndarray]
_centroids_by_encoder: WeakKeyDictionary[SentenceEncoder, _Centroids] = WeakKeyDictionary()


def specificity_statistics(
    predictions: Sequence[str],
    paintings: Sequence[Hashable],
    painting_references: Mapping[Hashable, Sequence[str]],
    neighbours: Mapping[Hashable, Sequence[Hashable]],
    *,
    model: str | SentenceEncoder = SENTENCE_ENCODER,
) -> Statistics:
    """Measure `specificity`, the share of captions that fit their own painting better than any of its look-alikes.

    The fit is the cosine to the mean vector of a painting's references, and a tie is a miss. Those means are remembered
    for as long as the encoder lives, so its weights must not change.

    Args:
        predictions: The captions to score, one for each item.
        paintings: For each item, the id of its painting.
        painting_references: People's captions by painting id, for each painting and each of its neighbours.
        neighbours: For each painting, the ids of one or more look-alikes.
        model: The Hub id or folder of a sentence-transformers model, which needs the `analysis` extra, or an object
            whose `encode` turns a list of sentences into one vector for each.
    """
    predictions = as_predictions(predictions)
    paintings = as_list(paintings, "paintings", len(predictions))
    check_mapping(painting_references, "painting_references")
    check_mapping(neighbours, "neighbours")
    rivals = {painting: _rivals(painting, neighbours) for painting in dict.fromkeys(paintings)}
    needed = dict.fromkeys(name for painting, others in rivals.items() for name in (painting, *others))
    references = {painting: _references(painting, painting_references) for painting in needed}

    encoder = load_sentence_encoder(model) if isinstance(model, str) else model
    if not hasattr(encoder, "encode"):
        raise InputError(f"`model` is {model!r}. Pass a sentence-transformers model, or its Hub id or folder.")
    centroids = _centroids(encoder, list(references.values()))
    hits = np.empty(len(predictions))
    for index, (painting, vector) in enumerate(zip(paintings, _embed(encoder, predictions), strict=True)):
        own = centroids[references[painting]] @ vector
        hits[index] = all(own > centroids[references[other]] @ vector for other in rivals[painting])
    return Statistics.mean("specificity", hits)


def _rivals(painting: Hashable, neighbours: Mapping[Hashable, Sequence[Hashable]]) -> list[Hashable]:
    others = [
        other for other in as_list(neighbours.get(painting, ()), f"neighbours[{painting!r}]") if other != painting
    ]
    if not others:
        raise InputError(f"Painting {painting!r} has no neighbours. List at least one other painting for it.")
    return others


def _references(painting: Hashable, painting_references: Mapping[Hashable, Sequence[str]]) -> tuple[str, ...]:
    captions = as_strings(painting_references.get(painting, ()), f"painting_references[{painting!r}]")
    if not captions:
        raise InputError(f"Painting {painting!r} has no references. Give it at least one, or leave it out everywhere.")
    return tuple(captions)


def _centroids(encoder: SentenceEncoder, sets: list[tuple[str, ...]]) -> _Centroids:
    try:
        known = _centroids_by_encoder.setdefault(encoder, {})
    except TypeError:  # an encoder that cannot be a weak key gets the same scores, only no memory
        known = {}
    if missing := [captions for captions in dict.fromkeys(sets) if captions not in known]:
        vectors = _embed(encoder, [caption for captions in missing for caption in captions])
        starts = np.cumsum([0, *map(len, missing[:-1])])
        known.update(zip(missing, _unit(np.add.reduceat(vectors, starts)), strict=True))
    return known


def _embed(encoder: SentenceEncoder, captions: list[str]) -> np.ndarray:
    distinct, index = number(captions)
    return _unit(np.asarray(encoder.encode(distinct), dtype=np.float32))[index]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


@lru_cache(maxsize=1)
def load_sentence_encoder(name: str) -> SentenceEncoder:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            "Comparing meanings needs the `analysis` extra: pip install 'artemis-hf[analysis]'."
        ) from error
    with loading(
        "sentence encoder", name, "Give a sentence-transformers folder, or a Hub id while online."
    ) as location:
        return SentenceTransformer(location, model_kwargs={"use_kernels": False})
