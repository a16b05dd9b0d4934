"""Which metrics a command runs."""

from collections.abc import Sequence

from artemis_hf.errors import InputError
from artemis_hf.metrics import meteor_available

_NO_METEOR = "METEOR needs its word tables, which come with the `meteor` extra: pip install 'artemis-hf[meteor]'."


def choose_metrics(
    asked: Sequence[str] | None, choices: Sequence[str], english: bool = True
) -> tuple[list[str], list[str]]:
    """The metrics to run, and notes for the user. Unless METEOR is asked for by name, it may be missing."""
    if not english:
        others = [name for name in choices if name != "meteor"]
        names = others if asked is None else _named(asked, choices)
        note = "The text is not in English, so METEOR and the share of similes are left out."
        wanted = asked is None or bool({"meteor", "diversity"} & set(names))
        return [name for name in names if name in others], [note] if wanted else []
    if asked is None:
        available = meteor_available()
        names = [name for name in choices if name != "meteor" or available]
        return names, [] if available else [f"meteor is left out. {_NO_METEOR}"]
    names = _named(asked, choices)
    if "meteor" in names and not meteor_available():
        raise InputError(_NO_METEOR)
    return names, []


def _named(asked: Sequence[str], choices: Sequence[str]) -> list[str]:
    listed = asked.split(",") if isinstance(asked, str) else asked
    names = [name.strip().lower().replace("-", "_") for name in listed if name.strip()]
    if unknown := [name for name in names or [""] if name not in choices]:
        raise InputError(f"Unknown metric {unknown[0]!r}. Choose from: {', '.join(choices)}.")
    return [name for name in choices if name in names]
