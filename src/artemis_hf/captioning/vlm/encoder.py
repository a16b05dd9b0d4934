"""The part of a chat model that turns pixels into the vectors that stand in its prompt."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling

_PLAIN_OUTPUTS = {"last_hidden_state", "pooler_output", "hidden_states", "attentions"}


class VisionEncoder(nn.Module):
    """Gives [images, tokens, size]. It shares its weights with `model`.

    Some models, such as Qwen3-VL, also feed the image into their later layers. One tensor cannot hold that, so their
    "features" are the pixels themselves, and `separable` is false.
    """

    def __init__(self, model: Any, name: str, example: dict[str, Tensor]) -> None:
        """`example` holds the model's inputs for one image, without the text."""
        super().__init__()
        self.example, self.separable = example, "mm_encoder_outputs" in inspect.signature(model.forward).parameters
        self.description = {"kind": "vision-language", "name": name}
        if self.separable:
            kept = {id(weight): weight for weight in model.parameters()} | {id(model.get_decoder()): nn.Identity()}
            self.vision = copy.deepcopy(model.base_model, kept)
            with torch.no_grad():
                self.separable = self._look(example["pixel_values"][None].to(model.dtype)).keys() <= _PLAIN_OUTPUTS

    def forward(self, pixel_values: Tensor) -> Tensor:
        if not self.separable:
            return pixel_values.flatten(1)[:, None]
        vectors = torch.cat(list(self._look(pixel_values).pooler_output))
        return vectors.reshape(len(pixel_values), -1, vectors.shape[-1])

    def model_inputs(self, features: Tensor) -> dict[str, Any]:
        """The chat model's arguments for these images."""
        inputs = self._beside_pixels(len(features), features.device)
        if not self.separable:
            return inputs | {"pixel_values": features.reshape(-1, *self.example["pixel_values"].shape[1:])}
        encoded: Any = list(features)
        inputs = {name: value for name, value in inputs.items() if not name.startswith("pixel_")}
        return inputs | {"mm_encoder_outputs": {"image": BaseModelOutputWithPooling(pooler_output=encoded)}}

    def _look(self, pixels: Tensor) -> Any:
        taken = inspect.signature(self.vision.get_image_features).parameters
        inputs = {
            name: value for name, value in self._beside_pixels(len(pixels), pixels.device).items() if name in taken
        }
        return self.vision.get_image_features(pixel_values=pixels.flatten(0, 1), return_dict=True, **inputs)

    def _beside_pixels(self, images: int, device: torch.device) -> dict[str, Any]:
        """Sizes and masks, which are the same for every image."""
        others = {name: value for name, value in self.example.items() if name != "pixel_values"}
        return {name: torch.cat([value] * images).to(device) for name, value in others.items()}
