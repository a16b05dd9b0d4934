"""Which weights train, where a run stands, and the learning rate that follows."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import torch

from artemis_hf.errors import InputError
from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe

_PLATEAU_PATIENCE, _PLATEAU_FACTOR, _PLATEAU_FLOOR = 2, 0.5, 1e-3  # the authors' settings for SAT

Rates = dict[torch.Tensor, float]


def freeze_encoder(encoder: torch.nn.Module, section: EncoderRecipe, section_name: str) -> Rates:
    """Freeze what the recipe does not tune, and give the learning rate of the encoder's weights."""
    named = {re.sub(r"^backbone\.(timm_model\.)?", "", name): value for name, value in encoder.named_parameters()}
    unmatched = [start for start in section.frozen if not any(name.startswith(start) for name in named)]
    if section.tune and unmatched:
        raise InputError(
            f"No weight of {section.name} starts with {unmatched[0]!r}. "
            f"Change `{section_name}.frozen`, to [] to tune all of it."
        )
    for name, parameter in named.items():
        parameter.requires_grad_(section.tune and not name.startswith(tuple(section.frozen)))
    return dict.fromkeys(named.values(), section.learning_rate)


def parameter_groups(model: torch.nn.Module, recipe: LoopRecipe, rates: Rates) -> list[dict[str, Any]]:
    """The optimiser's groups. Weight decay spares biases and gains."""
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    for parameter in reversed([parameter for parameter in model.parameters() if parameter.requires_grad]):
        decay = recipe.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rates.get(parameter, recipe.learning_rate), decay), []).append(parameter)
    return [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best_step: int | None = None
    best_loss: float = math.inf
    stale_epochs: int = 0
    plateau_factor: float = 1.0
    batches_in_step: int = 1  # fixed at the start, so that a run can resume on any number of GPUs
    history: list[dict[str, float]] = field(default_factory=list)

    def record(self, scores: dict[str, float], select_by: str, warming_up: bool = False) -> bool:
        """Note a validation, and tell whether it is the best so far. Without the score to go by, the latest is."""
        self.history.append({"step": self.step, **scores})
        score = scores.get(select_by)
        loss = math.inf if score is None else score if select_by == "nll" else -score
        if score is None or loss < self.best_loss:
            self.best_step, self.best_loss, self.stale_epochs = self.step, loss, 0
            return True
        if warming_up:
            return False
        self.stale_epochs += 1
        if self.stale_epochs % (_PLATEAU_PATIENCE + 1) == 0:
            self.plateau_factor = max(self.plateau_factor * _PLATEAU_FACTOR, _PLATEAU_FLOOR)
        return False


def batches_in_step(recipe: LoopRecipe, device: torch.device, processes: int) -> int:
    """A GPU is no quicker with a part of a small batch than with all of it."""
    return processes if recipe.batch_per_gpu and device.type != "cpu" else 1


def planned_steps(recipe: LoopRecipe, steps_per_epoch: int) -> int:
    """The length of the schedule. A smaller `max_steps` pauses the run on it, so that it can be resumed."""
    epochs = max(recipe.epochs, math.ceil(recipe.min_steps / steps_per_epoch))
    return max(epochs * steps_per_epoch, recipe.max_steps or 0) if recipe.epochs else 0


def rate_factor(recipe: LoopRecipe, progress: Progress, total_steps: int) -> float:
    """The share of the peak learning rate for the next step."""
    step = progress.step + 1
    warmup = recipe.warmup_steps if recipe.schedule == "noam" else min(recipe.warmup_steps, total_steps // 4)
    if step <= warmup:
        return step / warmup
    if recipe.schedule == "linear":
        return (total_steps - progress.step) / (total_steps - warmup)
    if recipe.schedule == "noam":
        return math.sqrt(max(warmup, 1) / step)
    return progress.plateau_factor if recipe.schedule == "plateau" else 1.0
