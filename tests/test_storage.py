"""Writes that lose nothing, whenever they are cut short."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_file, atomic_folder, check_writable, require_own_folder

OLD = {"marker": "old", "stale.bin": "old", "part/a": "old", "notes/mine.txt": "mine"}
NEW = {"marker": "new", "fresh.bin": "new", "part/b": "new", "notes/mine.txt": "mine"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def content(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def replace(target):
    with atomic_folder(target, ["*.bin"]) as draft:
        fill(draft, {name: text for name, text in NEW.items() if text == "new"})


@pytest.fixture(params=["elsewhere", "the working directory"])
def target(request, tmp_path, monkeypatch):
    fill(folder := tmp_path / "live" / "out", OLD)
    if request.param == "the working directory":
        monkeypatch.chdir(folder)
    return folder


def test_a_replaced_folder_keeps_the_users_files(target):
    replace(target)
    assert content(target) == NEW and list(target.parent.iterdir()) == [target]


def test_ctrl_c_at_any_rename_leaves_the_old_folder_or_the_new(target, monkeypatch):
    rename = Path.replace
    for moment in count():
        calls = count()

        def interrupted(path, to, calls=calls, moment=moment):
            if next(calls) == moment:
                raise KeyboardInterrupt
            return rename(path, to)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupted)
            try:
                replace(target)
                break
            except KeyboardInterrupt:
                pass
        assert content(target) in (OLD, NEW)
    assert content(target) == NEW


def test_the_next_run_repairs_what_a_kill_leaves_at_any_step(target, tmp_path, monkeypatch):
    moments = []

    def after_copying(step):
        def copy_and_step(*arguments):
            moments.append(shutil.copytree(target.parent, tmp_path / str(len(moments))) / "out")
            return step(*arguments)

        return copy_and_step

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "chmod"):
            patch.setattr(Path, name, after_copying(getattr(Path, name)))
        replace(target)
    assert len(moments) > 8
    for folder in [*moments, target]:
        require_own_folder(folder, "marker", "a test")
        assert {name: text for name, text in content(folder).items() if ".partial" not in name} in (OLD, NEW)


def test_writers_at_once_leave_the_whole_of_one(tmp_path):
    def write(number):
        with atomic_folder(tmp_path, []) as draft:
            fill(draft, dict.fromkeys("abcdefgh", str(number)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    assert list(content(tmp_path).values()) == [(tmp_path / "a").read_text()] * 8


def test_a_failed_write_leaves_the_old_content(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_file(tmp_path / "old.txt") as draft:
        draft.write_text("half")
        raise OSError("disk full")
    with pytest.raises(OSError, match="full"), atomic_folder(tmp_path, ["*.txt"]) as draft:
        (draft / "old.txt").write_text("half")
        raise OSError("disk full")
    assert content(tmp_path) == {"old.txt": "old"}


def test_the_drafts_of_the_dead_go_and_those_of_the_living_stay(tmp_path):
    die = "with storage.atomic_folder(Path(sys.argv[1]), []): os.kill(os.getpid(), 9)"
    imports = "import os, sys; from pathlib import Path; from artemis_hf import storage"
    subprocess.run([sys.executable, "-c", f"{imports}\n{die}", tmp_path / "dead"], check=False)
    (tmp_path / ".mine.partial").touch()
    assert len(list(tmp_path.iterdir())) == 3  # the draft has a lock
    with atomic_folder(tmp_path / "slow", []), atomic_folder(tmp_path / "quick", []):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mine.partial", "quick", "slow"]


def test_weights_are_as_readable_as_any_file(tmp_path):
    with atomic_folder(tmp_path / "out", []) as draft:
        (draft / "config.json").touch()
        (draft / "model.safetensors").touch(0o600)
    assert len({path.stat().st_mode for path in (tmp_path / "out").iterdir()}) == 1


def test_a_place_that_cannot_be_written_is_refused_without_a_trace(tmp_path):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to(tmp_path / "gone" / "too")
    for path in (tmp_path, tmp_path / "file", tmp_path / "new" / "deep", Path(os.devnull)):
        check_writable(path)
    for path in (tmp_path / "file" / "out", tmp_path / "link" / "out", tmp_path / ("x" * 300)):
        with pytest.raises(InputError, match="Cannot write"):
            require_own_folder(path, "marker", "a test")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "link"]
