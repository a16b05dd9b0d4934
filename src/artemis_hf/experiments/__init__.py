"""Evaluation runs with their protocols, control rows and report, the scoring of any captions, and bias analysis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from artemis_hf.experiments.analysis import analyze
    from artemis_hf.experiments.evaluation import evaluate
    from artemis_hf.experiments.file_scores import score_file

__all__ = ["analyze", "evaluate", "score_file"]

# Imported on first use: evaluating needs torch, and scoring a file should not wait for it.
_MODULES = {"analyze": "analysis", "evaluate": "evaluation", "score_file": "file_scores"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
