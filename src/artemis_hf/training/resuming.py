"""The file from which an interrupted run goes on."""

import logging
import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from pydantic import ValidationError

from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import atomic_file, remove_abandoned_drafts, require_format
from artemis_hf.training.recipe import LoopRecipe
from artemis_hf.training.schedule import Progress

logger = logging.getLogger(__name__)

Weights = dict[str, torch.Tensor]

_FORMAT_VERSION = 1
MACHINE_SETTINGS = {"gradient_accumulation", "precision", "threads", "checkpoint_minutes", "trackers"}
_FREE_SETTINGS = MACHINE_SETTINGS | {"max_steps", "epochs", "patience"}  # the rest decide what a run computes


def changed_settings(recorded: Mapping[str, Any], recipe: LoopRecipe) -> list[str]:
    """Where a recipe differs from a run's, but for how it uses the machine."""
    now = recipe.model_dump(mode="json")
    with suppress(ValidationError):  # which fills in the defaults of newer settings
        recorded = type(recipe).model_validate(recorded).model_dump(mode="json")
    return sorted(key for key in now.keys() - MACHINE_SETTINGS if now[key] != recorded.get(key))


def changing_weights(model: torch.nn.Module) -> Weights:
    """All but the frozen parameters, which are most of a speaker and can be had again from their source."""
    frozen = {name for name, parameter in model.named_parameters(remove_duplicate=False) if not parameter.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}


@dataclass(frozen=True)
class ResumePoint:
    """One file, replaced whole, so that weights, optimiser and progress always belong together."""

    path: Path
    settings: Mapping[str, Any]

    def save(self, model: Any, optimizer: Any, accelerator: Accelerator, progress: Progress, best: Weights) -> None:
        state = {
            "format_version": _FORMAT_VERSION,
            "settings": dict(_flatten(self.settings)),
            "weights": changing_weights(model),
            "best_weights": best,
            "optimizer": optimizer.state_dict(),
            "scaler": accelerator.scaler.state_dict() if accelerator.scaler else None,
            "progress": asdict(progress),
        }
        remove_abandoned_drafts(self.path.parent)
        with atomic_file(self.path) as draft, draft.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # torch hides a full disk behind its failure to close the archive
                raise error.__context__ if isinstance(error.__context__, OSError) else error from None

    def announce(self, resume: bool, out: Path) -> None:
        """Before any long work: refuse a checkpoint that does not fit, and warn where `resume` may be a slip."""
        if resume and self.path.exists():
            self._check()
        elif resume:
            logger.warning(f"{out} has no checkpoint to resume, so training starts at the first step.")
        elif self.path.exists():
            logger.warning(f"Starting again. To go on from the checkpoint in {out}, stop now and add --resume.")

    def _check(self) -> None:
        """Refuse to go on with other settings than the run began with."""
        then, now = self._read()["settings"], dict(_flatten(self.settings))
        for key in sorted((then.keys() | now.keys()) - _FREE_SETTINGS):
            if (before := then.get(key)) != (after := now.get(key)):
                raise InputError(
                    f"Cannot resume {self.path}: it began with {key} = {before!r}, and now that is {after!r}. "
                    "Repeat the first command with --resume, or leave --resume out to start again."
                )

    def load(self, model: Any, optimizer: Any, accelerator: Accelerator) -> tuple[Progress, Weights]:
        state = self._read()
        model.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        if accelerator.scaler and state["scaler"]:
            accelerator.scaler.load_state_dict(state["scaler"])
        return Progress(**state["progress"]), state["best_weights"]

    def _read(self) -> dict[str, Any]:
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{self.path} is damaged: {one_line(error)} Leave --resume out to start again.") from error
        require_format(self.path, state["format_version"], _FORMAT_VERSION)
        return state


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
