"""The benchmark: protocols, judges, controls and reports, and the scoring of any file of captions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from artemis_hf.evaluation.file_scores import score_file
    from artemis_hf.evaluation.run import evaluate, write_items

__all__ = ["evaluate", "score_file", "write_items"]

# Imported on first use: evaluating needs torch, and scoring a file should not wait for it.
_MODULES = {"evaluate": "run", "score_file": "file_scores", "write_items": "run"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
