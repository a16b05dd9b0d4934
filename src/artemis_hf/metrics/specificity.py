"""Specificity: does a caption fit its own painting better than the paintings that look like it?"""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from artemis_hf.cache import DiskCache, cache_folder, model_digest, weights_digest
from artemis_hf.errors import InputError
from artemis_hf.metrics.corpus import number
from artemis_hf.metrics.judges import BATCH, WHILE_ONLINE, SentenceEncoder, judge_name, mean_of_windows, unit
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.validation import as_list, as_predictions, as_strings, check_mapping, composed
from artemis_hf.pretrained import loading

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
"""The default judge of `specificity_statistics`."""
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def specificity_statistics(
    predictions: Sequence[str],
    paintings: Sequence[Hashable],
    painting_references: Mapping[Hashable, Sequence[str]],
    neighbours: Mapping[Hashable, Sequence[Hashable]],
    *,
    model: str | SentenceEncoder = SENTENCE_ENCODER,
) -> Statistics:
    """Measure `specificity`, the share of captions that fit their own painting better than any of its look-alikes.

    The fit is the cosine to the mean vector of a painting's references, and a tie is a miss.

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

    encoder = SentenceModel(model) if isinstance(model, str) else model
    if not hasattr(encoder, "encode"):
        raise InputError(f"`model` is {model!r}. Pass a sentence-transformers model, or its Hub id or folder.")
    vectors = _embed(encoder, [caption for captions in references.values() for caption in captions])
    starts = np.cumsum([0, *map(len, references.values())])[:-1]
    centroids = dict(zip(references, unit(np.add.reduceat(vectors, starts)), strict=True))
    hits = [
        centroids[painting] @ vector > max(centroids[other] @ vector for other in rivals[painting])
        for painting, vector in zip(paintings, _embed(encoder, predictions), strict=True)
    ]
    return Statistics.mean("specificity", np.array(hits))


class SentenceModel:
    """A sentence-transformers model. What it makes of a text stays on disk."""

    def __init__(self, source: str) -> None:
        self.model = model = load_sentence_encoder(source)
        # A model of word vectors has no transformer. It is quick, and reads a text of any length.
        self.cache, digest = None, weights_digest(model.state_dict())
        if model.transformers_model is not None:
            settings = repr(model), model.prompts, model.default_prompt_name, model.truncate_dim
            reading = model_digest(model.transformers_model, model.tokenizer), model.max_seq_length
            self.cache = DiskCache(cache_folder("judges", "sentence vectors", digest, reading, settings))
        self.name = judge_name(source, self.cache.folder.name if self.cache else digest)

    def encode(self, texts: list[str]) -> np.ndarray:
        if self.cache is None:
            return self.model.encode(texts)
        tokenizer, limit = self.model.tokenizer, self.model.max_seq_length
        read = partial(mean_of_windows, encode=self.model.encode, tokenizer=tokenizer, limit=limit)
        return self.cache.vectors(texts, read, 8 * BATCH, "Comparing")


def _rivals(painting: Hashable, neighbours: Mapping[Hashable, Sequence[Hashable]]) -> list[Hashable]:
    listed = as_list(neighbours.get(painting, ()), f"neighbours[{painting!r}]")
    others = [other for other in listed if other != painting]
    if not others:
        raise InputError(f"Painting {painting!r} has no neighbours. List at least one other painting for it.")
    return others


def _references(painting: Hashable, painting_references: Mapping[Hashable, Sequence[str]]) -> list[str]:
    captions = as_strings(painting_references.get(painting, ()), f"painting_references[{painting!r}]")
    if not captions:
        raise InputError(f"Painting {painting!r} has no references. Give it at least one, or leave it out everywhere.")
    return list(map(composed, captions))


def _embed(encoder: SentenceEncoder, captions: list[str]) -> np.ndarray:
    distinct, index = number(captions)
    return unit(encoder.encode(distinct))[index]


def load_sentence_encoder(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(
            "Comparing meanings needs the `analysis` extra: pip install 'artemis-hf[analysis]'."
        ) from error
    with loading("sentence encoder", name, WHILE_ONLINE) as location:
        return SentenceTransformer(location, model_kwargs={"use_kernels": False})
