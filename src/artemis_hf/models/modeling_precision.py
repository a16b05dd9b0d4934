"""Runs a frozen image encoder in fewer bits, and knows what each device is fast in."""

import copy
import platform
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers.activations import GELUTanh

PRECISIONS = {"float32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.int8}

_INT8_IMAGES = 8  # enough to pay for fetching the weights

_COPIES: WeakKeyDictionary[nn.Module, tuple[Any, "EncoderCopy"]] = WeakKeyDictionary()


def precision_name(dtype: torch.dtype) -> str:
    return next(name for name, each in PRECISIONS.items() if each == dtype)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cpu":
        features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # an old torch does not tell
        in_use = torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = in_use and (features.get("avx512_bf16") or features.get("amx_bf16"))
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type in ("xpu", "hpu", "xla")
    return torch.bfloat16 if native else torch.float32


def nearest_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """`dtype` if the device has it, and otherwise what it is fast in."""
    if dtype == torch.int8:
        x86 = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()
        return dtype if device.type == "cpu" and x86 else fast_dtype(device)
    return dtype if dtype == torch.float32 or (dtype == torch.float16 and device.type != "cpu") else fast_dtype(device)


def fastest_dtype(description: dict[str, Any], device: torch.device) -> torch.dtype:
    """Only SigLIP is known to keep its quality in int8, and its range in fp16."""
    if description.get("backbone", {}).get("model_type") != "siglip_vision_model":
        return fast_dtype(device)
    if device.type in ("cuda", "mps") and fast_dtype(device) == torch.float32:
        return torch.float16
    return nearest_dtype(torch.int8, device)


def choose_precision(encoder: Any, device: torch.device, *, fast: bool, float32: bool) -> None:
    """Overrule the precision that an encoder was saved with."""
    if float32:
        encoder.description.pop("precision", None)
    elif fast and "backbone" in encoder.description:
        encoder.description["precision"] = precision_name(fastest_dtype(encoder.description, device))
        encoder.requires_grad_(False)


def working_dtype(encoder: Any, own: torch.dtype, device: torch.device) -> torch.dtype:
    """The `precision` of its description, for an encoder whose weights are frozen and in float32. Else its `own`."""
    name = encoder.description.get("precision")
    if name is None or own != torch.float32 or any(weight.requires_grad for weight in encoder.parameters()):
        return own
    return nearest_dtype(PRECISIONS[name], device)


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


def _convert_to_int8(encoder: nn.Module) -> None:
    for name, part in list(encoder.named_modules()):
        if type(part) is nn.Linear:
            encoder.set_submodule(name, Int8Linear(part))
        elif isinstance(part, GELUTanh):  # the exact one has the faster kernel, and differs less than the rounding
            encoder.set_submodule(name, nn.GELU())
        elif isinstance(part, nn.MultiheadAttention) and name.endswith("head.attention"):
            encoder.set_submodule(name, _OneByOne(part))


def _parts(module: nn.Module, kind: type) -> list[Any]:
    return [part for part in module.modules() if isinstance(part, kind)]


class EncoderCopy:
    """An encoder that computes in `dtype` on `device`. Below float32 its features are fp16, as the cache has them."""

    def __init__(self, encoder: Any, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, device
        self.floats = torch.float32 if dtype == torch.int8 else dtype
        fitting = (weight for weight in encoder.parameters() if (weight.dtype, weight.device) == (self.floats, device))
        self.module: Any = copy.deepcopy(encoder, {id(weight): weight for weight in fitting})
        self.module.eval().to(device, self.floats)
        self.module.description.pop("precision", None)
        self.images_at_once = None
        if dtype == torch.int8:
            self.images_at_once = _INT8_IMAGES
            _convert_to_int8(self.module)
        elif dtype != torch.float32 and device.type == "cpu" and _parts(self.module, nn.Linear):
            # A CPU's products of floats round by the size of the batch, and few bits magnify that.
            self.images_at_once = 1
            for part in _parts(self.module, nn.Conv2d):  # or each would be laid out anew for each image
                part.weight = nn.Parameter(part.weight.detach().contiguous(memory_format=torch.channels_last), False)

    @torch.no_grad()
    def __call__(self, pixel_values: Tensor) -> Tensor:
        layout = torch.channels_last if pixel_values.ndim == 4 else torch.preserve_format
        pixels = pixel_values.to(self.device, non_blocking=True).to(self.floats, memory_format=layout)
        if self.dtype == torch.float32:
            return self.module(pixels)
        with torch.autocast("cpu", enabled=False):
            return torch.cat([self.module(part) for part in pixels.split(self.images_at_once or len(pixels))]).half()


def kept_copy(encoder: nn.Module, dtype: torch.dtype, device: torch.device) -> EncoderCopy:
    """It lasts as long as the encoder, and is made anew when the weights change."""
    key = dtype, device, weights_sample(encoder)
    if encoder not in _COPIES or _COPIES[encoder][0] != key:
        _COPIES[encoder] = key, EncoderCopy(encoder, dtype, device)
    return _COPIES[encoder][1]


def weights_sample(module: nn.Module) -> tuple[float, ...]:
    """The first number of each weight: a quick way to tell that they were trained or replaced."""
    firsts = [weight.detach().flatten()[:1] for weight in module.parameters()]
    return tuple(torch.cat(firsts).tolist()) if firsts else ()
