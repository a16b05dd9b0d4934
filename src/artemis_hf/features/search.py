"""Look-alikes: a vector for each image, and exact nearest neighbours in bounded memory, without copies of the query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import Image

from artemis_hf.data.images import opened
from artemis_hf.devices import process_state
from artemis_hf.features.encoders import Encoder
from artemis_hf.features.extraction import StoredImage, cached_features

Distance = Literal["cosine", "euclidean"]

_BLOCK_VALUES = 2**25  # 128 MB of scores at a time
_SPARE = 16  # more than this many near-duplicates of a query cost it a second pass
SHAPE = (64, 3)  # 8 x 8 cells of red, green and blue
# 99% of half-size JPEG copies lie within 0.18 of their original, and different paintings at least 0.36 apart.
_COPY_DISTANCE = 0.25
_CHUNK = 1024


@dataclass(frozen=True)
class Neighbours:
    """Both are [queries, count], nearest first. A query with too few neighbours has rows of -1 at its end."""

    rows: np.ndarray
    similarities: np.ndarray  # cosines, whatever the distance


class Search:
    """A copy of the query is never found: one whose cosine reaches `duplicate_similarity`, or whose sketch matches."""

    def __init__(
        self,
        vectors: np.ndarray,
        distance: Distance = "cosine",
        duplicate_similarity: float = 2,
        sketches: np.ndarray | None = None,
    ) -> None:
        self.sketches = None if sketches is None else torch.tensor(sketches)
        self.vectors = torch.from_numpy(np.require(vectors, np.float32, ["C", "W"]))
        self.lengths = self.vectors.norm(dim=1).clamp(min=1e-12)
        self.distance, self.duplicate_similarity = distance, duplicate_similarity

    def around(self, rows: np.ndarray, count: int, allowed: np.ndarray | None = None) -> Neighbours:
        """The neighbours of stored vectors, without themselves. `allowed` is a mask of those that may be found."""
        own = torch.as_tensor(rows, dtype=torch.long)
        blocks = own.split(max(1, _BLOCK_VALUES // max(len(self.vectors), (count + _SPARE) * math.prod(SHAPE))))
        found = []
        for block in blocks:
            sketches = None if self.sketches is None else self.sketches[block]
            found.append(self._block(self.vectors[block], sketches, count, allowed, block))
        return Neighbours(*(torch.cat(parts).numpy() for parts in zip(*found, strict=True)))

    def near(
        self, vector: np.ndarray, count: int, allowed: np.ndarray | None = None, sketch: np.ndarray | None = None
    ) -> Neighbours:
        """The neighbours of one new vector."""
        sketches = None if sketch is None else torch.tensor(sketch)[None]
        found = self._block(torch.tensor(vector, dtype=torch.float32)[None], sketches, count, allowed, None)
        return Neighbours(*(part.numpy() for part in found))

    def _block(
        self,
        queries: torch.Tensor,
        sketches: torch.Tensor | None,
        count: int,
        allowed: np.ndarray | None,
        own: torch.Tensor | None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        count = min(count, len(self.vectors))
        lengths = queries.norm(dim=1, keepdim=True).clamp(min=1e-12)
        scores = queries @ self.vectors.T
        # Either score orders one query's neighbours as the distance does.
        scores = scores.div_(self.lengths) if self.distance == "cosine" else scores.sub_(self.lengths**2 / 2)
        if allowed is not None:
            scores[:, torch.from_numpy(~allowed)] = -torch.inf
        if own is not None:
            scores[torch.arange(len(own)), own] = -torch.inf

        rows, cosines, kept = self._best(scores, lengths, sketches, count + _SPARE, count)
        for one in (~kept.all(1)).nonzero():
            theirs = None if sketches is None else sketches[one]
            again = self._best(scores[one], lengths[one], theirs, len(self.vectors), count)
            rows[one], cosines[one], kept[one] = again
        return rows.masked_fill(~kept, -1), cosines.masked_fill(~kept, torch.nan)

    def _best(
        self, scores: torch.Tensor, lengths: torch.Tensor, sketches: torch.Tensor | None, taken: int, count: int
    ) -> tuple[torch.Tensor, ...]:
        """Of the `taken` best, the first `count` that may be found: their rows, their cosines, and which are real."""
        best, rows = scores.topk(min(taken, scores.shape[1]))
        theirs = self.lengths[rows]
        cosines = (best if self.distance == "cosine" else (best + theirs**2 / 2) / theirs) / lengths
        kept = best.isfinite() & (cosines < self.duplicate_similarity)
        if sketches is not None and self.sketches is not None:
            kept &= ~are_copies(sketches[:, None], self.sketches[rows])
        order = kept.argsort(dim=1, descending=True, stable=True)[:, :count]
        return rows.gather(1, order), cosines.gather(1, order), kept.gather(1, order)


def sketch(image: Image.Image) -> np.ndarray:
    """Tells a copy from another image. To SigLIP2, a smaller copy is no nearer than the artist's next painting."""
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


def embed_images(encoder: Encoder, images: Sequence[StoredImage], dtype: torch.dtype) -> np.ndarray:
    """[images, size]: the encoder's summaries."""
    device = process_state().device
    read = cached_features(encoder.module, encoder.image_processor, images, device=device, dtype=dtype)
    vectors = np.empty((len(images), encoder.description["size"]), np.float32)
    for start in range(0, len(images), _CHUNK):
        vectors[start : start + _CHUNK] = read(images[start : start + _CHUNK])[:, 0]
    return vectors
