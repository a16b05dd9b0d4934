from torch import Tensor
from torch.nn import functional


def token_cross_entropy(logits: Tensor, targets: Tensor, label_smoothing: float) -> Tensor:
    return functional.cross_entropy(logits.float(), targets, reduction="none", label_smoothing=label_smoothing)
