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
_CLUTTER = (".gitkeep", ".keep", ".gitignore", ".DS_Store", "Thumbs.db", "desktop.ini")
_DRAFT = re.compile(r"\..*\.(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.(partial|swap)", re.DOTALL)


def check_writable(path: Path) -> None:
    """Refuse, before the work is done, a file or folder that could not be written. It leaves no trace."""
    try:
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists() or place.is_symlink())
        if path.exists() and not path.is_dir():
            path.open("ab").close()
        else:  # not with `tempfile`, which on Windows tries name after name where it may not write
            (probe := _hidden_beside(nearest / "probe")).touch()
            probe.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def require_own_folder(folder: Path, marker: str, what: str, key: str | None = None) -> None:
    """Refuse a folder that cannot be written, or that holds something but not our `marker` file.

    Where the marker's name is a common one, it must also be JSON that has `key`.
    """
    check_writable(folder)
    finish_swaps(folder)
    if folder.exists() and not (folder.is_dir() and (_is_marker(folder / marker, key) or _is_unused(folder))):
        raise InputError(f"{folder} exists and is not {what} made by artemis-hf. Choose another --out.")


def require_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer artemis-hf, in format {version}. Upgrade artemis-hf.")


def write_json(target: Path, content: Any) -> None:
    with atomic_file(target) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = _hidden_beside(target)
    try:
        with _naming(target):
            yield draft
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(target: Path, replaces: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block succeeds.

    Entries of the old folder that match no pattern in `replaces` are the user's, and stay. Where the folders cannot
    change places in one step, the entries do, and `finish_swaps` completes that if it is cut short.
    """
    target = target.resolve()
    finish_swaps(target)
    pinned = target.is_dir() and (
        os.path.ismount(target) or Path.cwd().is_relative_to(target) or not os.access(target.parent, os.W_OK)
    )
    holder = _hidden_beside(target / "folder" if pinned else target)
    remove_abandoned_drafts(holder.parent)
    (draft := holder / "new").mkdir(parents=True)
    try:
        with _naming(target):
            yield draft
            for weights in draft.rglob("*.safetensors"):  # that library lets only their owner read them
                weights.chmod(draft.stat().st_mode & 0o666)
            if not target.exists():
                draft.rename(target)
                return
            entries = {entry.name for entry in target.iterdir() if entry != holder}
            stale = {name for name in entries if (draft / name).exists() or any(map(Path(name).match, replaces))}
            if pinned or not _exchange(draft, target, kept=entries - stale):
                (holder / "stale").mkdir()
                for name in stale | (entries & {entry.name for entry in draft.iterdir()}):
                    (holder / "stale" / name).touch()
                holder.rename(_hidden_beside(target / "folder", "swap"))
                finish_swaps(target)
    finally:
        shutil.rmtree(holder, ignore_errors=True)
        finish_swaps(target)  # after Ctrl-C


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder that goes afterwards, or after a kill, when the next one is made."""
    remove_abandoned_drafts(parent)
    (folder := _hidden_beside(parent / "scratch")).mkdir()
    try:
        with _naming(parent):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def finish_swaps(folder: Path) -> None:
    """Move a finished draft's entries into `folder`. Each step can be repeated, and nothing goes before the last."""
    for found in folder.glob(".folder.*.swap"):
        owner = _local_owner(found)
        if owner is not None and owner != os.getpid() and psutil.pid_exists(owner):
            continue
        try:
            swap = found.rename(_hidden_beside(folder / "folder", "swap"))
        except FileNotFoundError:  # another process has taken it on
            continue
        (swap / "old").mkdir(exist_ok=True)
        for note in list(swap.glob("stale/*")):
            with suppress(FileNotFoundError):
                (folder / note.name).rename(swap / "old" / note.name)
            note.unlink()
        for entry in list(swap.glob("new/*")):
            entry.rename(folder / entry.name)
        shutil.rmtree(swap, ignore_errors=True)  # Windows keeps a file that is still mapped, until a later call


def remove_abandoned_drafts(folder: Path) -> None:
    """Free the space that killed processes of this machine left taken."""
    for path in folder.glob(".*.partial"):
        if (owner := _local_owner(path)) is not None and not psutil.pid_exists(owner):
            with suppress(OSError):  # another process may be at it too
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _exchange(draft: Path, target: Path, kept: Collection[str]) -> bool:
    """Swap two folders in one step, which most of Linux's file systems can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap is None:
        return False

    def others(folder: str, names: list[str]) -> set[str]:
        return set(names) - set(kept) if Path(folder) == target else set()

    shutil.copytree(target, draft, symlinks=True, ignore=others, dirs_exist_ok=True)
    return swap(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE) == 0


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    """A write that fails on a full disk names no file, or a draft, or the source of a copy."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            error.filename = str(target)
        raise
    except Exception as error:  # safetensors and tokenizers report the system's errors as text
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            number = int(code[1])
            cause = OSError(number, os.strerror(number))
            if sys.platform == "win32":  # its numbers are its own
                cause = ctypes.WinError(number)
            raise OSError(cause.errno, cause.strerror, str(target)) from error
        raise


def _is_marker(path: Path, key: str | None) -> bool:
    try:
        return path.is_file() and (key is None or key in json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        return False


def _is_unused(folder: Path) -> bool:
    """Whether it holds no more than git or a file manager leaves, or a first write that is cut short."""
    return all(
        entry.name in _CLUTTER
        or _DRAFT.fullmatch(entry.name)
        or (entry.is_dir() and not entry.is_symlink() and _is_unused(entry))
        for entry in folder.iterdir()
    )


def _hidden_beside(target: Path, suffix: str = "partial") -> Path:
    return target.with_name(f".{target.name}.{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.{suffix}")


def _local_owner(draft: Path) -> int | None:
    """The process that made a draft, if it ran on this machine."""
    match = _DRAFT.fullmatch(draft.name)
    return int(match["process"]) if match and match["host"] == _HOST else None
