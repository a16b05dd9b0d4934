"""What transformers' own tools need of a model that is built on pretrained image encoders."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


class FrozenEncoderModel(PreTrainedModel):
    """It is built and loaded with its encoders frozen. To tune one, call `model.encoder.requires_grad_(True)`."""

    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["GridEncoder", "RegionEncoder", "Listener", "Planner"]  # noqa: RUF012

    def frozen_parts(self) -> list[nn.Module]:
        return [part for name, part in self.named_children() if name.endswith("encoder")]

    def post_init(self) -> None:
        super().post_init()
        self.gradient_checkpointing = False
        self.tie_weights()

    def tie_weights(self, *args: Any, **kwargs: Any) -> None:
        """Loading makes every weight trainable, and then calls this."""
        super().tie_weights(*args, **kwargs)
        for part in self.frozen_parts():
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Any:
        """A frozen part keeps its batch statistics, and drops nothing out."""
        super().train(mode)
        for part in self.frozen_parts():
            if not _learns(part):
                part.eval()
        return self

    def _run_encoder(self, encoder: nn.Module, pixel_values: Tensor) -> Tensor:
        # Gradient checkpointing asks for the gradients of every embedding, a frozen encoder's too.
        with torch.set_grad_enabled(torch.is_grad_enabled() and (pixel_values.requires_grad or _learns(encoder))):
            return encoder(pixel_values.to(self.device, self.dtype))


def _learns(part: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in part.parameters())
