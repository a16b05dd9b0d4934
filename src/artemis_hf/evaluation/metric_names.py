"""Which metrics a command runs."""

from collections.abc import Sequence

from artemis_hf.errors import InputError
from artemis_hf.metrics import meteor_available

_NO_METEOR = "METEOR needs its word tables, which come with the `meteor` extra: pip install 'artemis-hf[meteor]'."


def choose_metrics(asked: Sequence[str] | None, choices: Sequence[str]) -> tuple[list[str], list[str]]:
    """The metrics to run, and notes for the user. Unless METEOR is asked for by name, it may be missing."""
    if asked is None:
        available = meteor_available()
        names = [name for name in choices if name != "meteor" or available]
        return names, [] if available else [f"meteor is left out. {_NO_METEOR}"]
    listed = asked.split(",") if isinstance(asked, str) else asked
    names = [name.strip().lower().replace("-", "_") for name in listed if name.strip()]
    if unknown := [name for name in names or [""] if name not in choices]:
        raise InputError(f"Unknown metric {unknown[0]!r}. Choose from: {', '.join(choices)}.")
    if "meteor" in names and not meteor_available():
        raise InputError(_NO_METEOR)
    return [name for name in choices if name in names], []
