"""A full disk and a sudden death, at every point at which a run writes."""

import shutil
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from artemis_hf.captioning import Speaker

SHORT = {"epochs": 2, "checkpoint_minutes": 0, "config.dropout": 0.3, "generation.max_new_tokens": 3}


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    return tiny.train("sat", tmp_path_factory.mktemp("unbroken") / "sat", SHORT)


def assert_same_weights(first, second):
    torch.testing.assert_close(*(load_file(folder / "model.safetensors") for folder in (first, second)), rtol=0, atol=0)


@contextmanager
def no_file_beyond(size):
    """Writes fail in the system call, as on a full disk, whichever library makes them."""
    resource = pytest.importorskip("resource", reason="Windows cannot limit a file's size")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("fails", "file", "spare"),
    [("features", "config.json", -1), ("best", "model.safetensors", -1), ("state", "model.safetensors", 1)],
)
def test_a_full_disk_is_named_and_the_run_goes_on_afterwards(tiny, unbroken, tmp_path, monkeypatch, fails, file, spare):
    out = shutil.copytree(tiny.speaker("sat"), tmp_path / "sat")
    if fails == "features":
        monkeypatch.setenv("ARTEMIS_HF_CACHE", str(tmp_path / "cache"))
    with pytest.raises(OSError) as caught, no_file_beyond((unbroken / file).stat().st_size + spare):
        tiny.train("sat", out, SHORT, overwrite=True)
    assert fails in str(Path(caught.value.filename).relative_to(tmp_path))
    assert not list(tmp_path.rglob("*.partial"))
    assert_same_weights(out, tiny.speaker("sat"))
    begun = (out / "checkpoint").exists()
    assert_same_weights(tiny.train("sat", out, SHORT, resume=begun, overwrite=not begun), unbroken)


def test_the_disk_as_a_kill_leaves_it_before_any_rename_resumes_to_the_same_weights(
    tiny, unbroken, tmp_path, monkeypatch
):
    live, numbers, moments = tmp_path / "live", count(), []

    def after_copying(rename):
        def copy_and_rename(path, target, **options):
            if ".partial" in str(path) and path.is_relative_to(live):
                moments.append(shutil.copytree(live, tmp_path / str(next(numbers))))
            return rename(path, target, **options)

        return copy_and_rename

    with monkeypatch.context() as patch:
        patch.setenv("ARTEMIS_HF_CACHE", str(live / "cache"))
        patch.setattr(Path, "replace", after_copying(Path.replace))
        tiny.train("sat", live / "sat", SHORT)
    assert len(moments) >= 8
    for moment in moments:
        monkeypatch.setenv("ARTEMIS_HF_CACHE", str(moment / "cache"))
        if (best := moment / "sat" / "checkpoint" / "best").exists():
            Speaker.load(best)
        assert_same_weights(tiny.train("sat", moment / "sat", SHORT, resume=True), unbroken)
