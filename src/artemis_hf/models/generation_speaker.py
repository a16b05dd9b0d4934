"""What the stock `generate` needs to run a speaker without copying the image for every beam."""

from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import LogitsProcessor


@dataclass(frozen=True)
class ImageMemory:
    """A batch of images, encoded once. Not being a tensor, it passes through `generate` unexpanded."""

    tensors: tuple[Tensor, ...]
    temperature: float = 1.0
    guidance: tuple[float, ...] = ()
    """The tensors hold the batch once more for each of these weights, with something left out."""


@dataclass
class StepCache:
    """The decoder's state after some words. Each tensor has a row per sequence, for each copy of the batch."""

    tensors: tuple[Tensor, ...]

    def reorder_cache(self, beam_indices: Tensor) -> None:
        copies = (tensor.unflatten(0, (-1, len(beam_indices))) for tensor in self.tensors)
        self.tensors = tuple(each.index_select(1, beam_indices.to(each.device)).flatten(0, 1) for each in copies)


def guide(logits: Tensor, weights: tuple[float, ...], plausibility: float) -> Tensor:
    """Classifier-free guidance: each word gains by how much likelier it is in the first copy than in the others.

    The largest gains go to rare words that do not fit the sentence, so those gain no more than the likeliest does.
    """
    own, *others = logits.float().log_softmax(-1).chunk(1 + len(weights))
    gain = torch.stack([weight * (own - other) for weight, other in zip(weights, others, strict=True)]).sum(0)
    best, likeliest = own.max(-1, keepdim=True)
    plausible = (own - best).exp() >= plausibility
    return own + gain.where(plausible, gain.minimum(gain.gather(-1, likeliest)))


class NoEchoLogitsProcessor(LogitsProcessor):
    """Bans "X and X"."""

    def __init__(self, and_token_id: int) -> None:
        self.and_token_id = and_token_id

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < 2:
            return scores
        echo = input_ids[:, -2:-1]
        kept = scores.gather(1, echo).masked_fill(input_ids[:, -1:] == self.and_token_id, -torch.inf)
        return scores.scatter(1, echo, kept)
