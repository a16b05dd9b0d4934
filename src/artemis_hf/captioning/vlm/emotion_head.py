"""Names a picture's emotions from the features that the chat model reads anyway."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

HEAD_FILE = "emotion_head.safetensors"
PENALTY = 100.0  # chosen on validation pictures


class EmotionHead(nn.Module):
    """A logistic regression on the mean of a picture's vectors."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.float().contiguous())
        self.register_buffer("bias", bias.float())

    def forward(self, features: Tensor) -> Tensor:
        """From [pictures, vectors, size], the share of viewers who would feel each emotion."""
        return nn.functional.linear(features.to(self.weight).mean(1), self.weight, self.bias).softmax(-1)

    @classmethod
    def fit(cls, means: np.ndarray, shares: np.ndarray) -> "EmotionHead":
        """`means` is [pictures, size], and `shares` is [pictures, emotions] with rows that add up to 1."""
        from sklearn.linear_model import LogisticRegression

        centre, spread = means.mean(0), means.std(0) + 1e-6
        pictures, emotions = np.nonzero(shares)
        weight, bias = np.zeros((shares.shape[1], means.shape[1])), np.full(shares.shape[1], -1e4)
        bias[felt := np.unique(emotions)] = 0
        if len(felt) > 1:
            fitted = LogisticRegression(C=1 / PENALTY, max_iter=500)
            fitted.fit(((means - centre) / spread)[pictures], emotions, sample_weight=shares[pictures, emotions])
            rows = felt[-len(fitted.coef_) :]  # of two emotions, only the second has weights
            weight[rows] = fitted.coef_ / spread
            bias[rows] = fitted.intercept_ - weight[rows] @ centre
        return cls(torch.from_numpy(weight), torch.from_numpy(bias))

    @classmethod
    def load(cls, path: Path) -> "EmotionHead":
        return cls(**load_file(path))

    def save(self, folder: Path) -> None:
        save_file({"weight": self.weight.cpu(), "bias": self.bias.cpu()}, folder / HEAD_FILE)
