"""Which weights train, and at what rate."""

import re
from typing import Any

import torch

from artemis_hf.errors import InputError
from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe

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
