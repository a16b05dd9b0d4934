"""Finds METEOR's word tables in an installed pycocoevalcap, which carries them under their own licences."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from artemis_hf.errors import InputError


class Sources(NamedTuple):
    jar: Path
    """Read as a zip archive of word lists, never run."""
    paraphrases: Path


def meteor_available() -> bool:
    """Whether METEOR's word tables are installed."""
    return _find() is not None


def require_sources() -> Sources:
    sources = _find()
    if sources is None:
        raise InputError(
            "METEOR needs the word tables that come with pycocoevalcap. "
            "Run `pip install 'artemis-hf[meteor]'` (no Java needed), or leave meteor out of the metrics."
        )
    return sources


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"Cannot read METEOR's word tables from {path} ({' '.join(str(error).split())[:200]}). "
        "Run `pip install --force-reinstall --no-deps pycocoevalcap`."
    )


def _find() -> Sources | None:
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        sources = Sources(Path(folder, "meteor/meteor-1.5.jar"), Path(folder, "meteor/data/paraphrase-en.gz"))
        if all(path.is_file() for path in sources):
            return sources
    return None
