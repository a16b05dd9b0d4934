"""Region features: from a detector inside the checkpoint, or from files that were computed elsewhere."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, roi_align
from transformers import AutoConfig, AutoModelForObjectDetection


class RegionEncoder(nn.Module):
    """The top-scoring boxes of a DETR detector, best first.

    A box's vector is the detector's convolutional features averaged over it, then its query's state, then its
    left, top, right and bottom from 0 to 1. The description holds `backbone` (the detector's config) and `vectors`.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__()
        self.description = description
        self.backbone = AutoModelForObjectDetection.from_config(AutoConfig.for_model(**description["backbone"]))

    def forward(self, pixel_values: Tensor) -> Tensor:
        maps: dict[Tensor, Tensor] = {}

        def keep_map(module: nn.Module, args: tuple[Any, ...], output: list[tuple[Tensor, Tensor]]) -> None:
            maps[args[0]] = output[-1][0]  # by input: the hook also sees the calls of other threads

        with self.backbone.model.backbone.register_forward_hook(keep_map):  # the detector does not return its maps
            output = self.backbone(pixel_values=pixel_values)
        feature_map = maps[pixel_values].float()  # [images, channels, side, side]

        scores = output.logits.float().softmax(-1)[..., :-1].amax(-1)  # the last class is "no object"
        best = scores.topk(self.description["vectors"], dim=1).indices[..., None]
        boxes = box_convert(output.pred_boxes.float().take_along_dim(best, dim=1), "cxcywh", "xyxy").clamp(0, 1)
        pooled = roi_align(feature_map, list(boxes.detach()), 1, feature_map.shape[-1], aligned=True)
        states = output.last_hidden_state.take_along_dim(best, dim=1)
        return torch.cat([pooled.view(*boxes.shape[:2], -1), states.float(), boxes], dim=-1).to(states.dtype)

    def boxes(self, features: Tensor) -> Tensor:
        return features[..., -4:].float()


class PrecomputedRegions(nn.Module):
    """Stands for an extractor that is not in the checkpoint. Missing regions are all-zero vectors."""

    def __init__(self, description: dict[str, Any]) -> None:
        super().__init__()
        self.description = description

    def forward(self, pixel_values: Tensor) -> Tensor:
        raise ValueError(
            f"This speaker was trained on precomputed region features of size {self.description['size']}, so it cannot "
            "read pixels. Pass it those features: `features=` in Python, or --regions to `evaluate`."
        )
