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


@dataclass
class StepCache:
    """The decoder's state after some words. Each tensor has one row per sequence."""

    tensors: tuple[Tensor, ...]

    def reorder_cache(self, beam_indices: Tensor) -> None:
        self.tensors = tuple(tensor.index_select(0, beam_indices.to(tensor.device)) for tensor in self.tensors)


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
