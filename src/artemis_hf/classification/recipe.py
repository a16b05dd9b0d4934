"""The settings of a classifier's training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveInt

from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe, read_recipe

_FOLDER = Path(__file__).parent / "recipes"


class ClassifierRecipe(LoopRecipe):
    """docs/classifiers.md explains each setting."""

    encoder: EncoderRecipe
    dropout: float = Field(default=0, ge=0, lt=1)
    max_tokens: PositiveInt = 128
    select_by: Literal["nll", "accuracy", "macro_f1"] = "nll"


def load_classifier_recipe(task: str, recipe: str | Path, overrides: Mapping[str, Any]) -> ClassifierRecipe:
    return read_recipe(
        ClassifierRecipe, {path.stem: path for path in _FOLDER.glob(f"{task}/*.yaml")}, recipe, overrides
    )
