"""A rough estimate of a step's time, from its arithmetic and this machine's speed at multiplying matrices."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field

import torch

from artemis_hf.features.devices import fast_dtype, process_state
from artemis_hf.training.recipe import Recipe
from artemis_hf.training.schedule import planned_steps

# GFLOP under the budgets small, default and paper.
_IMAGE = {
    "sat": (1.2, 35, 9.6),
    "nn": (1.2, 35, 31),
    "m2": (2.7, 13, 66),
    "patch-m2": (1.2, 35, 31),  # beside M²'s regions
}
_CAPTION = {"sat": (0.08, 0.5, 0.9), "nn": (0, 0, 0), "m2": (0.09, 0.5, 7), "patch-m2": (0.1, 0.8, 8.5)}
BUDGETS = ("small", "default", "paper")

_LOOKALIKE_IMAGE, _READ_CAPTION, _LEARN_TEXT = 3.6, 0.5, 1.3
_SHARE_OF_PEAK = 0.6
# What a faster device does not shorten.
_COMMAND_SECONDS, _STEP_SECONDS, _ITEM_SECONDS = 4, 0.02, 0.002


@dataclass
class Costs:
    """Seconds for each kind of step. An image's features are counted once, in the first step that needs them."""

    budget: str
    _seen: dict[str, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._rate = _SHARE_OF_PEAK * matrix_peak(process_state().device) * process_state().num_processes

    def training(self, speaker: str, recipe: Recipe, captions: int, paintings: Collection[str]) -> float:
        size = BUDGETS.index(self.budget)
        steps = planned_steps(recipe, math.ceil(captions / recipe.batch_size))
        work = steps * recipe.batch_size * (_CAPTION[speaker][size] + 3 * _IMAGE[speaker][size] * recipe.encoder.tune)
        work += 0 if recipe.encoder.tune else self._features(speaker, recipe, paintings)
        return _COMMAND_SECONDS + steps * _STEP_SECONDS + work / self._rate

    def scoring(self, speaker: str, recipe: Recipe, items: int, paintings: Collection[str]) -> float:
        work = items * _CAPTION[speaker][BUDGETS.index(self.budget)] * recipe.generation.get("num_beams", 1)
        work += self._features(speaker, recipe, paintings)
        return _COMMAND_SECONDS / 2 + items * _ITEM_SECONDS + work / self._rate

    def classifier(self, texts: int) -> float:
        return _COMMAND_SECONDS + texts * _LEARN_TEXT * (8 if self.budget == "paper" else 1) / self._rate

    def analysis(self, captions: int, paintings: int) -> float:
        work = captions * _READ_CAPTION + paintings * _LOOKALIKE_IMAGE
        return _COMMAND_SECONDS + captions * _ITEM_SECONDS + work / self._rate

    def _features(self, speaker: str, recipe: Recipe, paintings: Collection[str]) -> float:
        seen = self._seen.setdefault(str(recipe.encoder.loading), set())
        known = len(seen)
        seen.update(paintings)
        return (len(seen) - known) * _IMAGE[speaker][BUDGETS.index(self.budget)]


def matrix_peak(device: torch.device, dtype: torch.dtype | None = None) -> float:
    """GFLOP/s: the best of a few products of large matrices."""
    side = 1024 if device.type == "cpu" else 4096
    matrix, best = torch.ones(side, side, device=device, dtype=dtype or fast_dtype(device)), math.inf
    for _ in range(8):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        best = min(best, time.perf_counter() - started)
    return 2 * side**3 / best / 1e9


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
