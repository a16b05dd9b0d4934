"""Where caches live, and writes that leave either the old or the new content, never half of it."""

import ctypes
import errno
import json
import os
import re
import shutil
import socket
import sys
import uuid
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from artemis_hf.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_DRAFT = re.compile(r"\..*\.(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.partial", re.DOTALL)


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
    except Exception as error:
        _name_target(error, target)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_json(target: Path, content: Any) -> None:
    with atomic_file(target) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def require_own_folder(folder: Path, marker: str, what: str, key: str | None = None) -> None:
    """Refuse to write into a folder that holds something but not our `marker` file.

    Where the marker's name is a common one, it must also be JSON that has `key`.
    """
    if folder.exists() and not (folder.is_dir() and (_is_marker(folder / marker, key) or _is_unused(folder))):
        raise InputError(f"{folder} exists and is not {what} made by artemis-hf. Choose another --out.")


def require_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer artemis-hf, in format {version}. Upgrade artemis-hf.")


def remove_abandoned_drafts(folder: Path) -> None:
    """Free the space that killed processes of this machine left taken."""
    for path in folder.glob(".*.partial"):
        owner = _DRAFT.fullmatch(path.name)
        if owner and owner["host"] == _HOST and not psutil.pid_exists(int(owner["process"])):
            with suppress(OSError):  # another process may be at it too
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def atomic_folder(target: Path, replaces: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block succeeds.

    Entries of the old folder that match no pattern in `replaces` are the user's, and are carried over. A folder that
    cannot be swapped, such as a mount point or the working directory, gets the finished entries one by one.
    """
    target = target.resolve()
    pinned = target.is_dir() and (
        target.is_mount() or Path.cwd().is_relative_to(target) or not os.access(target.parent, os.W_OK)
    )
    draft = _draft_beside(target / target.name if pinned else target)
    remove_abandoned_drafts(draft.parent)
    draft.mkdir(parents=True)
    try:
        yield draft
        if not target.exists():
            draft.rename(target)
            return
        entries = [entry for entry in target.iterdir() if entry != draft]
        ours = [entry for entry in entries if (draft / entry.name).exists() or any(map(entry.match, replaces))]
        if pinned:
            _move_into(target, draft, ours)
            return
        for entry in set(entries) - set(ours):
            _copy(entry, draft / entry.name)
        _exchange(draft, target)
    except Exception as error:
        # safetensors and tokenizers report the system's errors as text.
        if not isinstance(error, OSError) and (code := re.search(r"\(os error (\d+)\)", str(error))):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(target)) from error
        _name_target(error, target)
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_marker(path: Path, key: str | None) -> bool:
    try:
        return path.is_file() and (key is None or key in json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        return False


def _is_unused(folder: Path) -> bool:
    """Whether it holds no more than a first write leaves when it is cut short."""
    return all(
        _DRAFT.fullmatch(entry.name) or (entry.is_dir() and not entry.is_symlink() and _is_unused(entry))
        for entry in folder.iterdir()
    )


def _name_target(error: Exception, target: Path) -> None:
    """A write that fails on a full disk names no file, or a draft, or the source of a copy."""
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        error.filename = str(target)


def _move_into(target: Path, draft: Path, replaced: list[Path]) -> None:
    fresh = list(draft.iterdir())
    for entry in replaced:
        entry.rename(_draft_beside(draft / entry.name))
    for entry in fresh:
        entry.rename(target / entry.name)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name}.{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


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
    aside = second.rename(first.with_suffix(".old"))  # not a draft: for a moment it is the only whole copy
    try:
        first.rename(second)
    except OSError:
        aside.rename(second)
        raise
    aside.rename(first)
