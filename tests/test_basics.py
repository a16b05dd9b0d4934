"""The emotions, and writes that lose nothing."""

import pytest

from artemis_hf.emotions import EMOTIONS, emotional_score, parse_emotion, sentiment_of
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_file, atomic_folder


def test_emotions():
    assert [sentiment_of(name) for name in EMOTIONS] == ["positive"] * 4 + ["negative"] * 4 + ["neither"]
    assert parse_emotion(" Something_Else") == "something else"
    assert emotional_score([2, 0, 1, 0, 0, 0, 1, 0, 1]) == pytest.approx((3 - 1) / 5)
    with pytest.raises(InputError, match="Choose one of: amusement"):
        parse_emotion("joy")


def test_a_failed_write_leaves_the_old_content(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_file(tmp_path / "old.txt") as draft:
        draft.write_text("half")
        raise OSError("disk full")
    with pytest.raises(OSError, match="full"), atomic_folder(tmp_path, ["*.txt"]) as draft:
        (draft / "old.txt").write_text("half")
        raise OSError("disk full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.txt": "old"}


def test_a_replaced_folder_keeps_the_users_files(tmp_path):
    (target := tmp_path / "out").mkdir()
    for name in ("stale.bin", "notes.txt"):
        (target / name).write_text("old")
    with atomic_folder(target, ["*.bin"]) as draft:
        (draft / "fresh.bin").write_text("new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["fresh.bin", "notes.txt", "out"]
