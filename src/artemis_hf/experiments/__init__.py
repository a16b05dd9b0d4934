"""The first release's names for `contrast.analyze`, `evaluation.evaluate` and `evaluation.score_file`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from artemis_hf.evaluation import score_file

if TYPE_CHECKING:
    from artemis_hf.contrast import analyze
    from artemis_hf.evaluation import evaluate

__all__ = ["analyze", "evaluate", "score_file"]

_HOMES = {"analyze": "artemis_hf.contrast", "evaluate": "artemis_hf.evaluation"}  # both import torch


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
