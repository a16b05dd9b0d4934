"""Where caches live, and writes that leave either the old or the new content, never half of it."""

import ctypes
import json
import os
import shutil
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from artemis_hf.errors import InputError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def cache_dir(name: str) -> Path:
    """A sub-folder of `$ARTEMIS_HF_CACHE`, by default `~/.cache/artemis-hf`. It may be deleted at any time."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("ARTEMIS_HF_CACHE") or user_cache / "artemis-hf") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_beside(target)
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_json(target: Path, content: Any) -> None:
    with atomic_file(target) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def require_own_folder(folder: Path, marker: str, what: str) -> None:
    """Refuse to write into a folder that holds something but not our `marker` file."""
    if folder.exists() and not (folder.is_dir() and ((folder / marker).is_file() or not any(folder.iterdir()))):
        raise InputError(f"{folder} exists and is not {what} made by artemis-hf. Choose another --out.")


@contextmanager
def atomic_folder(target: Path, replaces: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block succeeds.

    Entries of the old folder that match no pattern in `replaces` are the user's, and are carried over.
    """
    target = target.resolve()
    draft = _draft_beside(target)
    draft.mkdir(parents=True)
    try:
        yield draft
        if not target.exists():
            draft.rename(target)
            return
        for entry in target.iterdir():
            if not (draft / entry.name).exists() and not any(fnmatch(entry.name, pattern) for pattern in replaces):
                _copy(entry, draft / entry.name)
        _exchange(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")


def _copy(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _exchange(first: Path, second: Path) -> None:
    """Swap two folders: in one step where the system can, else by three renames."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0:
        return
    aside = second.rename(_draft_beside(second))
    try:
        first.rename(second)
    except OSError:
        aside.rename(second)
        raise
    aside.rename(first)
