"""The quickstart, and what the README says works after it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from launching import run_python

from artemis_hf.data import prepare
from artemis_hf.errors import InputError
from artemis_hf.workflows import quickstart

ROOT = Path(__file__).parents[2]


def run(folder, *command):
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    done = subprocess.run([sys.executable, *command], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def started(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    settings = [f"--set=encoder.name={tiny.vit}", "--set=encoder.image_size=32", "--set=epochs=3"]
    return folder, run(folder, "-m", "artemis_hf", "quickstart", "--no-serve", "--paintings", "24", *settings)


def test_it_says_what_it_is_and_what_comes_next(started):
    folder, output = started
    for phrase in (
        "The gallery is synthetic",
        "artemisdataset-v2.org",
        "accelerate launch train.py",
        "CIDEr",
        "./artemis_v2",
    ):
        assert phrase in output
    assert (folder / re.search(r"artemis-hf caption (\S+)", output)[1]).is_file()
    assert (folder / "runs" / "quickstart" / "evaluation" / "report.html").is_file()
    assert sorted(path.name for path in folder.iterdir()) == ["artemis_v2", "runs"]


def test_the_readmes_python_runs_in_a_fresh_process(started):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    checks = """
assert dataset["train"].features["emotion"].names[6] == "fear" and pairs["train"][0]["anchor_image"].size == image.size
assert caption and piped[0]["generated_text"].strip() == caption == speaker.caption(image, "fear")[0].text
assert summary["models"][0]["name"] == "my_captioner" and summary["models"][0]["scores"]["captions_per_painting"] > 8.99
"""
    assert len(snippets) >= 3
    run_python("-c", "\n".join([*snippets, checks]), cwd=started[0])


def test_accelerate_launch_trains_with_every_core_and_a_tracker(started, tiny):
    folder, _ = started
    launch = ["-m", "accelerate.commands.accelerate_cli", "launch", ROOT / "train.py"]
    output = run(folder, *launch, "--encoder", tiny.vit, "--max-steps", "3")
    record = json.loads((folder / "runs" / "sat" / "training.json").read_text())
    assert (record["dataset"]["subset"], record["run"]["steps"]) == ("full", 3)
    assert "Subset full uses all" in output
    assert list((folder / "runs" / "sat" / "logs").rglob("events.out.tfevents.*"))
    if not torch.cuda.is_available() and hasattr(os, "sched_getaffinity"):
        assert record["run"]["threads"] == min(16, len(os.sched_getaffinity(0)))


def test_a_second_run_keeps_the_speaker_and_other_settings_need_overwrite(started, tiny, tmp_path):
    folder = shutil.copytree(started[0], tmp_path / "again")
    weights, manifest = folder / "runs/quickstart/model.safetensors", folder / "artemis_v2/artemis-dataset.json"
    before = weights.stat().st_mtime_ns, manifest.read_bytes()
    settings = {"encoder.name": tiny.vit, "encoder.image_size": 32, "epochs": 3}
    assert quickstart(folder, paintings=24, settings=settings).captions
    for change in ({"paintings": 30, "settings": settings}, {"settings": settings | {"epochs": 1}}):
        with pytest.raises(InputError, match="--overwrite"):
            quickstart(folder, **change)
    assert (weights.stat().st_mtime_ns, manifest.read_bytes()) == before
    quickstart(folder, paintings=25, settings=settings | {"epochs": 1}, overwrite=True)
    assert weights.stat().st_mtime_ns != before[0] and manifest.read_bytes() != before[1]


def test_it_never_replaces_real_data(tiny, tmp_path):
    prepare(tiny.gallery.csvs, tiny.gallery.images, tmp_path / "artemis_v2")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="artemis_v2"):
        quickstart(tmp_path, paintings=24)
    assert sorted(tmp_path.rglob("*")) == before
    shutil.rmtree(tmp_path / "artemis_v2")
    prepare(tiny.gallery.csvs, tiny.gallery.images, tmp_path / "mine")
    tiny.train("nn", tmp_path / "runs" / "quickstart", dataset=tmp_path / "mine")
    with pytest.raises(InputError, match="trained on real data"):
        quickstart(tmp_path, paintings=24)
