"""Teacher forcing: the training loss, and the validation NLL."""

from collections.abc import Callable
from typing import Any

import torch
from accelerate import Accelerator

from artemis_hf.training.batching import Piece, sorted_batches
from artemis_hf.training.examples import CaptionBatches

Objective = Callable[[Any, Piece], torch.Tensor]
"""From the model and a piece of a step, that piece's part of the step's loss."""


def likelihood(model: Any, piece: Piece, label_smoothing: float) -> torch.Tensor:
    output = model(**piece.inputs, loss_only=True, label_smoothing=label_smoothing)
    return output.token_loss * piece.token_share + output.penalty * piece.row_share


@torch.no_grad()
def mean_nll(model: Any, batches: CaptionBatches, batch_size: int, accelerator: Accelerator) -> float:
    """The negative log-likelihood per token, in nats, the end token included."""
    targets = batches.targets
    steps = sorted_batches(targets, batch_size)
    total = torch.zeros((), device=accelerator.device)
    for rows, pieces in zip(steps, batches.load(steps, accelerator), strict=True):
        for piece in pieces:
            total += model(**piece.inputs, loss_only=True).token_loss * (piece.token_share * targets[rows].sum())
    return accelerator.reduce(total, "sum").item() / float(targets.sum())
