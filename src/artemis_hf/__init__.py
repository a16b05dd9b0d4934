"""Affective image captioning: given a painting and an emotion, say why it evokes that feeling."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from artemis_hf.captioning import Speaker
    from artemis_hf.data import prepare
    from artemis_hf.evaluation import evaluate, score_file
    from artemis_hf.workflows import train

__version__ = "0.2.0"
__all__ = ["Speaker", "evaluate", "prepare", "score_file", "train"]

# Imported on first use: most need torch, which takes seconds to load.
_FOLDERS = {
    "Speaker": "captioning",
    "evaluate": "evaluation",
    "prepare": "data",
    "score_file": "evaluation",
    "train": "workflows",
}


def __getattr__(name: str) -> Any:
    if name not in _FOLDERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_FOLDERS[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
