"""Tiny thumbnails that tell a copy of an image from another image.

An encoder cannot: to SigLIP2, a smaller copy of a painting is no nearer than the same artist's next one.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from artemis_hf.data.images import opened

SHAPE = (64, 3)  # 8 x 8 cells of red, green and blue
_COPY_DISTANCE = 0.25  # docs/results.md has the measurements


def sketch(image: Image.Image) -> np.ndarray:
    return np.array(image.resize((8, 8), Image.Resampling.BOX)).reshape(SHAPE)


def sketch_stored(files: Sequence[Path]) -> np.ndarray:
    sketches = np.empty((len(files), *SHAPE), np.uint8)
    for row, file in enumerate(files):
        with opened(file) as image:
            image.draft(None, (128, 128))
            sketches[row] = sketch(image)
    return sketches


def are_copies(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Whether sketches differ by little, beside how much the plainer of them varies. They broadcast."""
    first, second = first.float(), second.float()
    spreads = ((each - each.mean(-2, keepdim=True)).flatten(-2).norm(dim=-1) for each in (first, second))
    return (first - second).flatten(-2).norm(dim=-1) <= _COPY_DISTANCE * torch.minimum(*spreads)
