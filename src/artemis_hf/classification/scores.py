"""How good a classifier's logits are."""

import numpy as np
import torch
from torch.nn import functional

from artemis_hf.emotions import majority


def single_label_scores(logits: torch.Tensor, votes: np.ndarray) -> dict[str, float]:
    """`nll` against each row's share of votes, and `accuracy` on the `items` that have an untied majority."""
    shares = torch.from_numpy(votes / votes.sum(1, keepdims=True)).float()
    scores = {"nll": functional.cross_entropy(logits, shares).item()}
    pairs = zip(logits.argmax(1).tolist(), map(majority, votes.tolist()), strict=True)
    if hits := [guess == winner for guess, winner in pairs if winner is not None]:
        scores |= {"accuracy": sum(hits) / len(hits), "items": len(hits)}
    return scores


def multi_label_scores(logits: torch.Tensor, labels: np.ndarray, thresholds: list[float]) -> dict[str, float]:
    said, true = logits.sigmoid().numpy() >= np.array(thresholds), labels.astype(bool)
    f1 = 2 * (said & true).sum(0) / np.maximum(said.sum(0) + true.sum(0), 1)
    nll = functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels)).item()
    return {"nll": nll, "macro_f1": float(f1.mean()), "items": len(labels)}


def best_thresholds(logits: torch.Tensor, labels: np.ndarray) -> list[float]:
    """For each label, the probability in steps of 0.01 with the best F1; the middle one of equals."""
    steps = np.arange(1, 100) / 100
    thresholds = []
    for chances, true in zip(logits.sigmoid().numpy().T, labels.astype(bool).T, strict=True):
        said = chances >= steps[:, None]  # [steps, rows]
        f1 = 2 * (said & true).sum(1) / np.maximum(said.sum(1) + true.sum(), 1)
        best = steps[f1 == f1.max()]
        thresholds.append(float(best[len(best) // 2]))
    return thresholds
