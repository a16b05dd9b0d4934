"""Operations whose stock kernels are slow to train with on a CPU. On other devices they are the stock ones."""

import torch
from torch import Tensor
from torch.nn import functional

_LOSS_ROWS = 128


def dropout(values: Tensor, probability: float, training: bool) -> Tensor:
    if not training or not probability or values.device.type != "cpu":
        return functional.dropout(values, probability, training)
    # The CPU draws one number at a time, so each 64-bit draw serves four values.
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = bits[: values.numel()].view(values.shape) >= int(probability * 2**16) - 2**15
    return values * kept.to(values.dtype).div_(1 - probability)


def weighted_sum(weights: Tensor, vectors: Tensor) -> Tensor:
    """[rows, count] and [rows, count, size] to [rows, size]. A CPU's matrix kernels are slow for one row at a time."""
    if not vectors.is_cpu:
        return (weights[:, None] @ vectors)[:, 0]
    places = torch.arange(weights.numel()).view(weights.shape)
    return functional.embedding_bag(places, vectors.flatten(0, 1), mode="sum", per_sample_weights=weights)


def attention_weights(query: Tensor, keys: Tensor, visible: Tensor) -> Tensor:
    return (query @ keys.mT * query.shape[-1] ** -0.5).masked_fill(~visible, -torch.inf).softmax(-1)


def attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    """Fused attention, but for its bf16 backward pass on a CPU, which is five times slower at these sizes."""
    if query.device.type == "cpu" and query.requires_grad:
        return attention_weights(query, keys, visible).to(values.dtype) @ values
    return functional.scaled_dot_product_attention(query, keys, values, visible)


def token_cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float) -> Tensor:
    """One loss for each row, in float32; on a CPU, in slices that stay in its cache."""
    rows = _LOSS_ROWS if logits.device.type == "cpu" else len(logits)
    parts = [
        functional.cross_entropy(part.float(), wanted, reduction="none", label_smoothing=label_smoothing)
        for part, wanted in zip(logits.split(rows), targets.split(rows), strict=True)
    ]
    return torch.cat(parts)
