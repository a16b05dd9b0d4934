"""The Space, started as the Hub starts it. `SPACE_PYTHON` names an interpreter that has only its requirements."""

import os
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
import time
import tomllib
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
import torch
from gradio_client import Client, handle_file
from huggingface_hub import SpaceCard
from packaging.requirements import Requirement
from stand_in_zero_gpu import StandInScheduler

from artemis_hf.captioning import Speaker
from artemis_hf.hub import export

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("SPACE_PYTHON", sys.executable)


@contextmanager
def running(folder, arguments, variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    variables = variables | {"GRADIO_SERVER_PORT": port, "PYTHONPATH": ""}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with subprocess.Popen([PYTHON, *arguments], cwd=folder, env=environment) as server:
        try:
            while True:
                assert server.poll() is None
                try:
                    client = Client(f"http://127.0.0.1:{port}", verbose=False)
                    break
                except (httpx.HTTPError, ValueError):
                    time.sleep(0.5)
            yield client
        finally:
            for process in psutil.Process(server.pid).children() if server.poll() is None else ():  # ZeroGPU's forks
                process.kill()
            server.kill()


def test_its_requirements_are_those_of_the_package_and_its_pages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["analysis"], *extras["demo"]]  # the search by meaning needs `analysis`
    listed = (ROOT / "spaces" / "requirements.txt").read_text(encoding="utf-8").splitlines()
    assert listed == [line for line in wanted if not line.startswith(("artemis-hf", "spacy")) and "win32" not in line]
    card = SpaceCard.load(ROOT / "spaces" / "README.md").data
    assert (card.sdk, card.python_version, card.app_file) == ("gradio", "3.12", "app.py")
    assert card.sdk_version in next(each for each in map(Requirement, listed) if each.name == "gradio").specifier


def test_a_wheel_built_from_the_source_archive_holds_the_package_and_the_space(tmp_path):
    def build(target, source):
        command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", tmp_path / target]
        subprocess.run(command, cwd=source, check=True, capture_output=True)
        return next((tmp_path / target).iterdir())

    with tarfile.open(build("sdist", ROOT)) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    with zipfile.ZipFile(build("wheel", next((tmp_path / "source").iterdir()))) as wheel:
        held = {name.replace("artemis_hf/hub/space/", "") for name in wheel.namelist() if ".dist-info/" not in name}
    out = export("space", tmp_path / "space")
    assert held == {path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file()}


def test_without_the_package_it_says_how_to_upload_that(tmp_path):
    shutil.copy(ROOT / "spaces" / "app.py", tmp_path)
    done = subprocess.run([sys.executable, "-I", "-S", "app.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "artemis-hf push space" in done.stderr


@pytest.fixture
def space(tiny, tmp_path):
    """The exported folder, whose package leaves a mark when it is imported, and the variables to start it with."""
    out = export("space", tmp_path / "space")
    with (out / "artemis_hf" / "__init__.py").open("a") as file:
        file.write("open('imported', 'w').close()\n")
    return out, {"ARTEMIS_MODEL": tiny.speaker("sat"), "ARTEMIS_INDEX": export(tiny.index.folder, tmp_path / "index")}


def assert_answers(client, tiny):
    picture = tiny.files()[0]
    said = client.predict(handle_file(picture), "awe", api_name="/caption")["captions"]
    assert [row["caption"] for row in said] == [Speaker.load(tiny.speaker("sat")).caption(picture, "awe")[0].text]
    assert client.predict(handle_file(picture), "positive", api_name="/opposite")["results"]


def test_the_export_answers_from_its_own_copy_of_the_package(tiny, space):
    folder, variables = space
    with running(folder, ["app.py"], variables) as client:
        assert_answers(client, tiny)
    assert (folder / "imported").exists()


@pytest.mark.skipif(sys.platform != "linux" or not torch.version.cuda, reason="ZeroGPU has Linux and torch for CUDA")
def test_on_zero_gpu_only_captions_borrow_the_gpu(tiny, space):
    folder, variables = space
    with StandInScheduler() as scheduler:
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        variables |= {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": scheduler.address}
        variables |= {"ARTEMIS_VLM": tiny.chat_model(), "ARTEMIS_MODEL": f"{tiny.speaker('sat')},{tiny.speaker('lm')}"}
        with running(folder, [ROOT / "tests" / "stand_in_zero_gpu.py"], variables) as client:
            assert_answers(client, tiny)
            assert scheduler.calls == ["/startup-report", "/schedule", "/allow", "/release"]
            others = client.predict(handle_file(tiny.files()[0]), "awe", ["lm", "vlm"], api_name="/caption")["captions"]
        scheduler.shutdown()
    assert [row["speaker"] for row in others] == ["lm", "vlm"] and scheduler.calls.count("/schedule") >= 3
