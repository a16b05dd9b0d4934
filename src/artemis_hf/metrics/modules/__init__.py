"""The metrics as Hugging Face `evaluate` modules: one folder each, with a script and a card."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from artemis_hf.metrics.validation import check_choice

if TYPE_CHECKING:
    import evaluate


def names() -> list[str]:
    return sorted(card.parent.name for card in Path(__file__).parent.glob("*/README.md"))


def path(name: str) -> str:
    """The folder of a module, for `evaluate.load` or `evaluate.combine`."""
    check_choice(name, "metric", names())
    return str(Path(__file__).parent / name)


def load(name: str, **settings: Any) -> evaluate.EvaluationModule:
    """`evaluate.load(path(name), **settings)`."""
    folder = path(name)
    import evaluate  # imports torch

    return evaluate.load(folder, **settings)
