"""Lays all captions of one image in one sequence, so that they share the image's tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import torch
from torch import Tensor

from artemis_hf.models.modeling_speaker import IGNORED_LABEL

_SHARED, _PADDING = -1, -2


@dataclass(frozen=True)
class Packed:
    """Each tensor is [images, tokens]. A sequence is a tree: the prompts' common start, the rest of each emotion's
    prompt, and under that its captions. A token sees only the path that leads to it."""

    ids: Tensor
    positions: Tensor
    targets: Tensor
    prompts: Tensor  # whose prompt a token is part of or follows, or _SHARED
    captions: Tensor  # whose caption it is part of, or _SHARED

    def to(self, device: torch.device) -> "Packed":
        return Packed(*(tensor.to(device) for tensor in vars(self).values()))

    def mask(self, dtype: torch.dtype) -> Tensor:
        """[images, 1, tokens, tokens], to be added to the attention scores."""
        visible = torch.ones(self.ids.shape[1], self.ids.shape[1], dtype=torch.bool, device=self.ids.device).tril()
        for owners in (self.prompts, self.captions):
            visible = visible & ((owners[:, None] == _SHARED) | (owners[:, None] == owners[:, :, None]))
        return torch.where(visible, 0.0, torch.finfo(dtype).min).to(dtype)[:, None]


def pack(
    prompts: Sequence[list[int]], captions: Sequence[list[int]], emotions: Sequence[int], images: Sequence[int]
) -> Packed:
    """`prompts` has one for each emotion; the others have one for each caption. Padding has id 0."""
    # Each caption gets its own copy of the prompt's last token, which predicts its first word.
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    head = [tokens[0] for tokens in takewhile(lambda tokens: len(set(tokens)) == 1, columns)]
    start = [(token, at, IGNORED_LABEL, _SHARED, _SHARED) for at, token in enumerate(head)]
    rows, asked = [list(start) for _ in range(max(images) + 1)], set()
    for index, (caption, emotion, image) in enumerate(zip(captions, emotions, images, strict=True)):
        prompt = prompts[emotion]
        if (image, emotion) not in asked:
            asked.add((image, emotion))
            rows[image] += [
                (prompt[at], at, IGNORED_LABEL, emotion, _SHARED) for at in range(len(head), len(prompt) - 1)
            ]
        steps = enumerate(zip([prompt[-1], *caption], caption, strict=False), start=len(prompt) - 1)
        rows[image] += [(token, at, target, emotion, index) for at, (token, target) in steps]
    longest, padding = max(map(len, rows)), (0, 0, IGNORED_LABEL, _PADDING, _PADDING)
    return Packed(*torch.tensor([row + [padding] * (longest - len(row)) for row in rows]).unbind(-1))
