"""Image encoders: pixels in, a fixed number of feature vectors out."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from .modeling_detector import PrecomputedRegions, RegionEncoder


class GridEncoder(nn.Module):
    """Any timm or transformers vision model. Its vectors are an optional summary, then a grid in reading order.

    The description holds `backbone` (that model's config), `backbone_arguments` (for its `forward`), `summary`
    (`pooler`, `mean` or `None`) and `grid_size` (0 for no grid, `None` for the backbone's own).
    """

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__()
        self.description = description
        self.backbone = AutoModel.from_config(AutoConfig.for_model(**description["backbone"]), trust_remote_code=False)

    def forward(self, pixel_values: Tensor) -> Tensor:
        output = self.backbone(pixel_values=pixel_values, **self.description["backbone_arguments"])
        grid = _as_grid(output.last_hidden_state)  # [images, size, rows, columns]
        vectors = []
        if summary := self.description["summary"]:
            pooled = output.pooler_output.flatten(1) if summary == "pooler" else grid.mean((2, 3))
            vectors.append(pooled[:, None])
        if (side := self.description["grid_size"]) != 0:
            cells = grid if side is None else nn.functional.adaptive_avg_pool2d(grid, side)
            vectors.append(cells.flatten(2).transpose(1, 2))
        return torch.cat(vectors, dim=1)  # [images, vectors, size]

    def boxes(self, features: Tensor) -> Tensor:
        """The part of the image behind each vector, as left, top, right and bottom from 0 to 1."""
        whole = [(0.0, 0.0, 1.0, 1.0)] if self.description["summary"] else []
        side = math.isqrt(features.shape[1] - len(whole))
        cells = [(x / side, y / side, (x + 1) / side, (y + 1) / side) for y in range(side) for x in range(side)]
        return torch.tensor(whole + cells).expand(len(features), -1, -1)  # [images, vectors, 4]


def _as_grid(states: Tensor) -> Tensor:
    if states.ndim == 3:  # a transformer: class and register tokens come before the square of patches
        side = math.isqrt(states.shape[1])
        return states[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
    channels_last = states.shape[2] != states.shape[3]  # images are square
    return states.permute(0, 3, 1, 2) if channels_last else states


class Standardizer(nn.Module):
    """Gives each channel zero mean and unit spread, in a grid for each position; the identity until it is fitted.

    All-zero vectors are padding: they are not counted, and stay zero.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__()
        shape = description["vectors"] if description["kind"] == "grid" else 1, description["size"]
        self.mean, self.spread = nn.Buffer(torch.zeros(shape)), nn.Buffer(torch.ones(shape))

    def fit(self, features: Tensor) -> None:
        """`features` is [images, vectors, size]."""
        samples = features if len(self.mean) > 1 else features[features.any(-1)][:, None]
        spread, mean = torch.std_mean(samples.float(), dim=0, correction=0)
        self.mean.copy_(mean)
        # A channel that barely moves in training must not explode on a new image.
        self.spread.copy_(spread.clamp(min=0.1 * spread.mean()) if spread.any() else torch.ones_like(spread))

    def forward(self, features: Tensor) -> Tensor:
        if (
            features.ndim != 3
            or features.shape[2] != self.mean.shape[1]
            or len(self.mean) not in (1, features.shape[1])
        ):
            vectors = len(self.mean) if len(self.mean) > 1 else "regions"
            raise ValueError(f"Features must be [images, {vectors}, {self.mean.shape[1]}], not {list(features.shape)}.")
        features = features.to(self.mean.dtype)
        return (features - self.mean) / self.spread * features.any(-1, keepdim=True)


def build_encoder(description: dict[str, Any]) -> Any:
    """An encoder with fresh weights. Every description has `kind`, and `vectors` and `size`: its output's shape."""
    kinds = {"grid": GridEncoder, "regions": RegionEncoder, "precomputed": PrecomputedRegions}
    return kinds[description["kind"]](description)
