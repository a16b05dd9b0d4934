"""Turns the name of a timm or transformers vision model into an encoder with its image processor, and into int8."""

import inspect
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Resampling
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoModelForObjectDetection,
    TimmWrapperConfig,
    ViTImageProcessor,
)
from transformers.activations import GELUTanh

from artemis_hf.errors import InputError, one_line
from artemis_hf.models.modeling_encoder import build_encoder
from artemis_hf.pretrained import loading, loading_errors, locate, quiet_loading

_UNUSED_SETTINGS = ("_name_or_path", "transformers_version", "architectures", "dtype", "id2label", "label2id")


@dataclass(frozen=True)
class Encoder:
    description: dict[str, Any]
    module: nn.Module
    image_processor: Any


@dataclass(frozen=True)
class _Backbone:
    model: Any
    size: int
    mean: list[float]
    std: list[float]
    has_pooler: bool = True


def load_encoder(
    name: str,
    *,
    image_size: int | None = None,
    grid_size: int | None = 4,
    summary: bool = True,
    regions: int | None = None,
    resample: str = "bicubic",
    pretrained: bool = True,
) -> Encoder:
    """`name` is a Hub id, a model folder or a timm name. Images are squashed to a square, never cropped.

    With `regions`, it must be a DETR detector, and gives that many boxes in place of a summary and a grid.
    """
    if grid_size == 0 and not summary and not regions:
        raise InputError("An encoder with grid_size 0 and no summary gives no features. Keep one of them.")
    backbone = _load_backbone(name, pretrained, detector=regions is not None)
    size = image_size or backbone.size
    description: dict[str, Any] = {"name": name, "backbone": _settings(backbone.model.config)}
    if regions is not None:
        if regions > (most := backbone.model.config.num_queries):
            raise InputError(f"{name} finds {most} regions, not {regions}. Ask for at most that many.")
        description |= {"kind": "regions", "vectors": regions}
    else:
        resized = size != getattr(backbone.model.config, "image_size", size)
        stretch = resized and "interpolate_pos_encoding" in inspect.signature(backbone.model.forward).parameters
        description |= {
            "kind": "grid",
            "backbone_arguments": {"interpolate_pos_encoding": True} if stretch else {},
            "summary": ("pooler" if backbone.has_pooler else "mean") if summary else None,
            "grid_size": grid_size,
        }
    module = build_encoder(description).eval()
    module.backbone.load_state_dict(backbone.model.state_dict())
    description["vectors"], description["size"] = _output_shape(module, description, size)
    image_processor = ViTImageProcessor(
        size={"height": size, "width": size},
        image_mean=backbone.mean,
        image_std=backbone.std,
        resample=Resampling[resample.upper()],
        do_convert_rgb=True,
    )
    return Encoder(description, module, image_processor)


def precomputed_encoder(regions: int, size: int) -> Encoder:
    """In place of a detector, for features from a file. No pixels reach it, but a processor needs an image part."""
    description = {"kind": "precomputed", "name": "precomputed regions", "vectors": regions, "size": size}
    return Encoder(description, build_encoder(description), ViTImageProcessor())


def _load_backbone(name: str, pretrained: bool, detector: bool) -> _Backbone:
    import timm

    timm_name = name.removeprefix("timm/")
    fix = "Name a timm or transformers vision model that is on the Hub (while online) or in a folder."
    if not detector and not Path(name).is_dir() and timm.is_model(timm_name):
        with loading_errors("encoder", name, fix), quiet_loading():
            return _timm_backbone(timm_name, pretrained)
    with loading("encoder", name, fix) as location, quiet_loading():
        return _transformers_backbone(location, pretrained, detector)


def _timm_backbone(name: str, pretrained: bool) -> _Backbone:
    import timm

    known = timm.get_pretrained_cfg(name, allow_unregistered=False)
    assert known is not None
    model = AutoModel.from_config(TimmWrapperConfig(architecture=name))
    if pretrained:
        copy = Path(locate(known.hf_hub_id), "model.safetensors") if known.hf_hub_id else None
        offline = {"file": str(copy)} if copy and copy.is_file() else None
        trained = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=offline, num_classes=0)
        model.timm_model.load_state_dict(trained.state_dict())
    return _Backbone(model, known.input_size[-1], list(known.mean), list(known.std))


def _transformers_backbone(name: str, pretrained: bool, detector: bool) -> _Backbone:
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    config = getattr(config, "vision_config", config)  # of an image-and-text model, only the image tower
    if detector != (config.model_type == "detr"):
        raise InputError(
            f"{name} is not a DETR detector, so it finds no regions. To use its grid, add --set encoder.regions=null."
            if detector
            else f"{name} is a detector. Say how many regions it should give: --set encoder.regions=10."
        )
    auto: Any = AutoModelForObjectDetection if detector else AutoModel
    missing: list[str] = []
    if pretrained:
        model, report = auto.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
            use_kernels=False,
        )
        missing = sorted(report["missing_keys"])
    else:
        model = auto.from_config(config, trust_remote_code=False)
    if "pixel_values" not in inspect.signature(model.forward).parameters:
        raise ValueError("It does not read images.")
    if lost := [key for key in missing if not key.startswith("pooler.")]:
        raise ValueError(f"It has no weights for {lost[0]} and {len(lost) - 1} more.")
    for key in missing:  # a classifier has no pooler: it stays unused, and must not make each load differ
        model.get_parameter(key).data.zero_()

    images = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    if timm_images := getattr(images, "data_config", None):
        return _Backbone(model, timm_images["input_size"][-1], list(timm_images["mean"]), list(timm_images["std"]))
    sides = images.crop_size if getattr(images, "do_center_crop", False) else images.size
    size = sides.get("height") or sides.get("shortest_edge")
    return _Backbone(model, size, list(images.image_mean), list(images.image_std), has_pooler=not missing)


def _settings(config: Any) -> dict[str, Any]:
    if isinstance(config, TimmWrapperConfig):  # without its thousand class names
        return {"model_type": config.model_type, "architecture": config.architecture, "model_args": config.model_args}
    settings = json.loads(config.to_json_string(use_diff=False))
    classes = {"num_labels": config.num_labels} if config.model_type == "detr" else {}
    return _lasting(settings) | classes


def _lasting(settings: dict[str, Any]) -> dict[str, Any]:
    """Without what differs between machines or versions, since the settings are part of the cache's key."""
    kept = {key: value for key, value in settings.items() if key not in _UNUSED_SETTINGS}
    return {key: _lasting(value) if isinstance(value, dict) else value for key, value in kept.items()}


@torch.no_grad()
def _output_shape(module: Any, description: dict[str, Any], size: int) -> tuple[int, int]:
    blank = torch.zeros(1, 3, size, size)
    try:
        if description.get("summary") == "pooler":
            output = module.backbone(pixel_values=blank, **description["backbone_arguments"])
            pooled = output.get("pooler_output")
            fits = pooled is not None and (
                description["grid_size"] == 0 or pooled.shape[1] in output.last_hidden_state.shape[1:]
            )
            description["summary"] = "pooler" if fits else "mean"
        _, vectors, width = module(blank).shape
    except (RuntimeError, ValueError, AssertionError, AttributeError) as error:
        raise InputError(
            f"The encoder {description['name']!r} cannot encode a {size} px image: {one_line(error)} "
            "Choose another encoder or image size."
        ) from error
    return vectors, width


class Int8Linear(nn.Module):
    """A linear layer with 8-bit weights, which rounds each input vector to 8 bits.

    Each vector has a scale of its own, since a few patches of a vision transformer are a hundred times the rest.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias  # some models read them
        self.steps = _largest(self.weight.detach())[:, 0] / _weight_levels()
        self.packed = _pack((self.weight.detach() / self.steps[:, None]).round_())

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        step = _largest(rows) / 127
        # The cast rounds down, and is several times faster by way of int16.
        levels = torch.addcmul(rows.new_full(rows.shape[1:], 128.5), rows, 1 / step).to(torch.int16).to(torch.uint8)
        product = _multiply(levels.contiguous(), self.packed, self.steps)
        outputs = product.mul_(step) if self.bias is None else torch.addcmul(self.bias, product, step, out=product)
        return outputs.view(*inputs.shape[:-1], -1)


def _largest(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-12)


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)


def _multiply(levels: Tensor, packed: Tensor, steps: Tensor) -> Tensor:
    """`levels`, less 128, times the weights and their `steps`."""
    zeros = torch.zeros(len(steps), dtype=torch.long)
    return torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, 128, packed, steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def _weight_levels() -> int:
    """A CPU without VNNI adds pairs of products in 16 bits, which overflow unless the weights keep to 7."""
    largest = _multiply(torch.full((64, 64), 255, dtype=torch.uint8), _pack(torch.full((64, 64), 127)), torch.ones(64))
    return 127 if (largest == 64 * 127 * 127).all() else 63


class _OneByOne(nn.Module):
    """SigLIP's pooling, whose products stay in floats, for one image at a time: those round by the batch's size."""

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, *inputs: Tensor) -> tuple[Tensor, None]:
        images = zip(*(each.split(1) for each in inputs), strict=True)
        return torch.cat([self.attention(*image)[0] for image in images]), None


def convert_to_int8(encoder: nn.Module) -> None:
    """It is not among the model files, since no saved model may depend on torch's private oneDNN operators."""
    for name, part in list(encoder.named_modules()):
        if type(part) is nn.Linear:
            encoder.set_submodule(name, Int8Linear(part))
        elif isinstance(part, GELUTanh):  # the exact one has the faster kernel, and differs less than the rounding
            encoder.set_submodule(name, nn.GELU())
        elif isinstance(part, nn.MultiheadAttention) and name.endswith("head.attention"):
            encoder.set_submodule(name, _OneByOne(part))
