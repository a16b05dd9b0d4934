"""Contrastive decoding: of several candidates, the one that best tells this painting and emotion from others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from artemis_hf.captioning.contract import Model
from artemis_hf.errors import InputError, one_line
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.inputs import Features, ImageInputs
from artemis_hf.models.modeling_speaker import IGNORED_LABEL
from artemis_hf.pretrained import model_file

KNOWN_PAINTINGS = "paintings.safetensors"
_MOST_PAINTINGS, _MOST_VALUES = 1024, 2**24  # 32 MB
CANDIDATES, NEIGHBOURS = 8, 4
_TOP_WORDS, _TEMPERATURE = 10, 0.7
_SAME_PAINTING = 0.99


def require_strength(strength: float) -> None:
    if not (math.isfinite(strength) and strength >= 0):
        raise InputError(f"The contrast is a strength of 0 or more, such as 1, not {strength}.")


def sample_paintings(model: Model, read: ImageInputs, images: Sequence[StoredImage], seed: int) -> Features:
    """The features of some training paintings, to be kept with the speaker as `KNOWN_PAINTINGS`."""
    order = np.random.default_rng(seed).permutation(len(images))[:_MOST_PAINTINGS]
    parts: list[Features] = []
    for rows in np.array_split(order, -(-len(order) // 16)):
        features = read.features(model, [images[row] for row in rows])
        parts.append({name: value.to("cpu", torch.float16) for name, value in features.items()})
        if sum(value.numel() for part in parts for value in part.values()) >= _MOST_VALUES:
            break
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def load_paintings(source: str | Path) -> Features | None:
    if (path := model_file(source, KNOWN_PAINTINGS)) is None:
        return None
    try:
        return load_file(str(path))
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)} Restore it, or train again.") from error


class Lookalikes:
    """Finds, for any image, the most similar of some known paintings."""

    def __init__(self, paintings: Features) -> None:
        self.paintings = paintings
        self.spread, self.mean = torch.std_mean(_summary(paintings), dim=0, correction=0)
        self.directions = self._directions(paintings)

    def __call__(self, images: Features) -> list[Features]:
        """The nearest for every image, then the second nearest, and so on. A known painting is not its own rival."""
        cosines = self._directions(images) @ self.directions.T
        count = max(1, min(NEIGHBOURS, len(self.directions) - 1))
        nearest = cosines.masked_fill(cosines > _SAME_PAINTING, -2).topk(count).indices
        return [{name: values[rows] for name, values in self.paintings.items()} for rows in nearest.T]

    def _directions(self, images: Features) -> Tensor:
        return torch.nn.functional.normalize((_summary(images) - self.mean) / self.spread.clamp(min=1e-6))


def _summary(images: Features) -> Tensor:
    return images["features"].float().mean(1).cpu()


class SeededDraws(LogitsProcessor):
    """Makes greedy decoding draw from the likeliest words, by adding Gumbel noise.

    Each item has its own seed, so its candidates do not depend on the batch. Its first candidate is the greedy one.
    """

    def __init__(self, seeds: Sequence[int]) -> None:
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        best, words = scores.topk(min(_TOP_WORDS, scores.shape[1]))
        draws = [torch.empty(CANDIDATES, best.shape[1]).exponential_(generator=each) for each in self.generators]
        noise = -torch.stack(draws).log()
        noise[:, 0] = 0
        noisy = best + _TEMPERATURE * noise.flatten(0, 1).to(best.device)
        return torch.full_like(scores, -torch.inf).scatter(1, words, noisy)


@dataclass(frozen=True)
class Candidates:
    """`ids` is [items, candidates, tokens], and the others [items, candidates].

    `painting` and `emotion` are the log-probabilities with which a listener who knows the speaker would pick the right
    one, on hearing the candidate.
    """

    ids: Tensor
    fluency: Tensor  # log-likelihood per token
    painting: Tensor
    emotion: Tensor

    def best(self, strength: float) -> Tensor:
        chosen = (self.fluency + strength * (self.painting + self.emotion)).argmax(1)
        return self.ids[torch.arange(len(chosen)), chosen]


@torch.no_grad()
def draw_candidates(
    model: Model, images: Features, emotion_ids: Tensor | None, rivals: Sequence[Features], **generation: Any
) -> Candidates:
    """`images` has one for each item, as have `emotion_ids` and each of `rivals`."""
    strongest = _summary(images).abs().argmax(1)  # a property of the image that rounding does not change
    seeds = strongest * 16 + (0 if emotion_ids is None else emotion_ids)
    ids = model.generate(
        **{name: values.repeat_interleave(CANDIDATES, dim=0) for name, values in images.items()},
        emotion_ids=None if emotion_ids is None else emotion_ids.repeat_interleave(CANDIDATES),
        logits_processor=LogitsProcessorList([SeededDraws(seeds.tolist())]),
        **generation | {"num_beams": 1, "do_sample": False},
    )
    labels = ids.masked_fill(ids == model.generation_config.pad_token_id, IGNORED_LABEL)

    def likelihood(shown: Features, emotions: Tensor | None) -> Tensor:
        output = model(input_ids=ids, labels=labels, emotion_ids=emotions, loss_only=True, **shown)
        return -output.caption_losses.view(-1, CANDIDATES)

    own = likelihood(images, emotion_ids)
    paintings, emotions = [own] + [likelihood(rival, emotion_ids) for rival in rivals], [own]
    if emotion_ids is not None:
        count = len(model.config.emotions or ())
        emotions += [likelihood(images, (emotion_ids + step) % count) for step in range(1, count)]
    tokens = (labels[:, 1:] != IGNORED_LABEL).sum(1).view_as(own).clamp(min=1)
    painting, emotion = (torch.stack(each).log_softmax(0)[0] for each in (paintings, emotions))
    return Candidates(ids.unflatten(0, own.shape), own / tokens, painting, emotion)
