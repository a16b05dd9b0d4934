"""The file from which an interrupted run goes on."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from pydantic import ValidationError

from artemis_hf.cache import weights_digest
from artemis_hf.captioning.records import FORMAT_VERSION
from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import atomic_file, remove_abandoned_drafts, require_format
from artemis_hf.training.optimization import Progress
from artemis_hf.training.recipe import MACHINE_SETTINGS, LoopRecipe, nest

Weights = dict[str, torch.Tensor]

_FREE_SETTINGS = MACHINE_SETTINGS | {"max_steps", "epochs", "patience"}  # the rest decide what a run computes


def changed_settings(recorded: Mapping[str, Any], recipe: LoopRecipe) -> dict[str, tuple[Any, Any]]:
    """By dotted name, where a run's recipe and this one differ, but for how they use the machine."""
    with suppress(ValidationError):  # which fills in the defaults of newer settings
        recorded = type(recipe).model_validate(recorded).model_dump(mode="json")
    then, now = dict(_flatten(recorded)), dict(_flatten(recipe.model_dump(mode="json")))
    keys = sorted((then.keys() | now.keys()) - MACHINE_SETTINGS)
    return {key: (then.get(key), now.get(key)) for key in keys if then.get(key) != now.get(key)}


def changed_sources(recorded: Mapping[str, Any], sources: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """An earlier release recorded fewer of them."""
    return {key: (recorded[key], now) for key, now in sources.items() if recorded.get(key, now) != now}


def changing_weights(model: torch.nn.Module) -> Weights:
    """All but the frozen parameters, which are most of a speaker and can be had again from their source."""
    frozen = {name for name, parameter in model.named_parameters(remove_duplicate=False) if not parameter.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}


@dataclass(frozen=True)
class ResumePoint:
    """One file, replaced whole, so that weights, optimiser and progress always belong together."""

    path: Path
    recipe: LoopRecipe
    sources: Mapping[str, Any]
    """What the run reads, such as its dataset and its parent."""

    def save(self, model: Any, optimizer: Any, accelerator: Accelerator, progress: Progress, best: Weights) -> None:
        state = {
            "format_version": FORMAT_VERSION,
            "settings": dict(_flatten(self.recipe.model_dump(mode="json"))) | dict(self.sources),
            "frozen_weights": _frozen_digest(model),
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

    def check(self) -> None:
        """Refuse to go on with other settings or sources than the run began with."""
        then = self._read()["settings"]
        recipe = {key: value for key, value in then.items() if key.partition(".")[0] in type(self.recipe).model_fields}
        changed = changed_sources(then, self.sources) | changed_settings(nest(recipe, {}), self.recipe)
        for key, (before, after) in changed.items():
            if key not in _FREE_SETTINGS:
                raise InputError(
                    f"Cannot resume {self.path}: it began with {key} = {before!r}, and now that is {after!r}. "
                    "Repeat the first command with --resume, or leave --resume out to start again."
                )

    def load(self, model: Any, optimizer: Any, accelerator: Accelerator) -> tuple[Progress, Weights]:
        state = self._read()
        if "frozen_weights" in state and state["frozen_weights"] != _frozen_digest(model):
            raise InputError(
                f"Cannot resume {self.path}: the pretrained weights that it builds on have changed. "
                "Restore them, or leave --resume out to start again."
            )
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
        require_format(self.path, state["format_version"], FORMAT_VERSION)
        return state


def _frozen_digest(model: torch.nn.Module) -> str:
    """In a precision that a run in any other also gives."""
    frozen = ((name, weight) for name, weight in model.named_parameters() if not weight.requires_grad)
    return weights_digest({name: weight.to("cpu", torch.bfloat16) for name, weight in frozen})


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
