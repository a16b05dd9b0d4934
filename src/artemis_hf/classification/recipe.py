"""The settings of a classifier's training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from artemis_hf.errors import InputError
from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe, read_recipe

_FOLDER = Path(__file__).parent / "recipes"
_MAX_TOKENS = 128


class ClassifierRecipe(LoopRecipe):
    """docs/classifiers.md explains each setting."""

    encoder: EncoderRecipe
    dropout: float = Field(default=0, ge=0, lt=1)
    max_tokens: PositiveInt = _MAX_TOKENS
    select_by: Literal["nll", "accuracy", "macro_f1"] = "nll"


def load_classifier_recipe(task: str, recipe: str | Path, overrides: Mapping[str, Any]) -> ClassifierRecipe:
    named = {path.stem: path for path in _FOLDER.glob(f"{task}/*.yaml")}
    plan = read_recipe(ClassifierRecipe, named, recipe, overrides)
    unused, blank = {"max_tokens": plan.max_tokens != _MAX_TOKENS}, EncoderRecipe(name=plan.encoder.name).loading
    if task != "image-emotion":
        unused = {f"encoder.{name}": value != blank[name] for name, value in plan.encoder.loading.items()}
        unused["dropout"] = plan.dropout > 0
    if name := next(filter(unused.get, unused), None):
        raise InputError(f"{task} has no use for `{name}`. Leave it out.")
    return plan
