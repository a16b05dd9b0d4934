"""Writes that leave either the old or the new content, never half of it."""

import errno
import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from artemis_hf.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CLUTTER = (".gitkeep", ".keep", ".gitignore", ".DS_Store", "Thumbs.db", "desktop.ini")
_DRAFT = re.compile(r"\.(.*\.)?[0-9a-f-]{16,}\.partial(\.lock)?", re.DOTALL)
_SWAP_LOCK = f".{'0' * 16}.partial.lock"


def check_writable(path: Path) -> None:
    """Refuse, before the work is done, a file or folder that could not be written. It leaves no trace."""
    try:
        nearest = next(place for place in (path, *path.absolute().parents) if place.exists() or place.is_symlink())
        if path.exists() and not path.is_dir():
            path.open("ab").close()
        else:  # not with `tempfile`, which on Windows tries name after name where it may not write
            (probe := _hidden(nearest)).touch()
            probe.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def require_own_folder(folder: Path, marker: str, what: str, key: str | None = None) -> None:
    """Refuse a folder that cannot be written, or that holds something but not our `marker` file.

    Where the marker's name is a common one, it must also be JSON that has `key`.
    """
    check_writable(folder)
    finish_swaps(folder)
    if folder.exists() and not (folder.is_dir() and (_is_marker(folder / marker, key) or is_unused(folder))):
        raise InputError(f"{folder} exists and is not {what} made by artemis-hf. Choose another --out.")


def is_unused(folder: Path) -> bool:
    """Whether it holds no more than git or a file manager leaves, or a first write that is cut short."""
    return all(
        entry.name in _CLUTTER
        or _DRAFT.fullmatch(entry.name)
        or (entry.is_dir() and not entry.is_symlink() and is_unused(entry))
        for entry in folder.iterdir()
    )


def require_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path} was written by a newer artemis-hf, in format {version}. Upgrade artemis-hf.")


def write_json(target: Path, content: Any) -> None:
    with atomic_file(target) as draft:
        draft.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes `target` if the block succeeds."""
    with _naming(target), _draft(target.parent) as draft:
        yield draft
        draft.replace(target)


@contextmanager
def atomic_folder(target: Path, replaces: Collection[str]) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block succeeds.

    Entries of the old folder that match no pattern in `replaces` are the user's, and stay. The folder itself stays
    too, since it may be a mount or somebody's working directory.
    """
    target = target.resolve()
    finish_swaps(target)
    remove_abandoned_drafts(target.parent)
    with scratch_folder(target if target.is_dir() else target.parent, target) as draft:
        yield draft
        for weights in draft.rglob("*.safetensors"):  # that library lets only their owner read them
            weights.chmod(draft.stat().st_mode & 0o666)
        if target.exists():
            _swap(draft, target, replaces)
        else:
            draft.replace(target)


@contextmanager
def scratch_folder(parent: Path, purpose: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder that goes afterwards, or after a kill, when the next one is made.

    A full disk is reported as that of `purpose`.
    """
    remove_abandoned_drafts(parent)
    with _naming(purpose or parent), _draft(parent) as folder:
        folder.mkdir()
        yield folder


def finish_swaps(folder: Path) -> None:
    """Wait for a replacement of the folder that is under way, and undo or complete one that was cut short."""
    if any(folder.glob(".*.partial.swap")):
        with _locked(folder / _SWAP_LOCK):
            _settle(folder)


def remove_abandoned_drafts(folder: Path) -> None:
    """Free the space that killed processes left taken. A draft's lock is held for as long as its writer lives."""
    for path in folder.glob(".*.partial"):
        if _DRAFT.fullmatch(path.name):
            with suppress(OSError), _locked(Path(f"{path}.lock"), timeout=0):  # a time-out is an OSError
                _remove(path)


def _swap(draft: Path, target: Path, replaces: Collection[str]) -> None:
    """Set the old entries aside. Renaming `new` to `ready` then decides that the new ones take their place."""
    with _locked(target / _SWAP_LOCK):
        _settle(target)
        swap = Path(f"{_hidden(target)}.swap")
        try:
            (swap / "old").mkdir(parents=True)
            new = draft.replace(swap / "new")
            for entry in list(target.iterdir()):
                is_stale = os.path.lexists(new / entry.name) or any(map(entry.match, replaces))
                if is_stale and entry != swap and not _DRAFT.fullmatch(entry.name):
                    entry.replace(swap / "old" / entry.name)
            new.replace(swap / "ready")
            _settle(target)
        except BaseException:  # such as Ctrl-C
            _settle(target)
            raise


def _settle(folder: Path) -> None:
    """Each step can be repeated, and nothing is deleted before the folder is whole."""
    for swap in list(folder.glob(".*.partial.swap")):
        for entry in list(swap.glob("old/*" if (swap / "new").exists() else "ready/*")):
            entry.replace(folder / entry.name)
        _remove(swap)


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    draft = _hidden(folder)
    with _locked(Path(f"{draft}.lock")):
        try:
            yield draft
        finally:
            _remove(draft)


@contextmanager
def _locked(path: Path, timeout: float = -1) -> Iterator[None]:
    with FileLock(path, timeout=timeout):
        try:
            yield
        finally:
            _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open or mapped, until a later call
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _hidden(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex[:16]}.partial"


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
        if code := re.search(r"([^:\"]+) \(os error (\d+)\)", str(error)):
            windows_code = int(code[2]) if sys.platform == "win32" else None
            raise OSError(int(code[2]), code[1].strip(), str(target), windows_code) from error
        raise


def _is_marker(path: Path, key: str | None) -> bool:
    try:
        return path.is_file() and (key is None or key in json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        return False
