import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import datasets
import evaluate
import httpx
import pytest
from gradio_client import Client, handle_file
from huggingface_hub import DatasetCard, ModelCard, SpaceCard
from stand_in_hub import StandInHub

from artemis_hf.captioning import Speaker
from artemis_hf.classification import ImageClassifier
from artemis_hf.contrast import Index
from artemis_hf.data import PreparedDataset, prepare
from artemis_hf.errors import InputError
from artemis_hf.hub import export, push

ROOT = Path(__file__).parents[2]


@pytest.fixture
def hub(monkeypatch):
    with StandInHub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, value in {"ENDPOINT": server.address, "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("HF_TOKEN", "hf_stand_in")
        yield server
        server.shutdown()


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["sat", "patch-m2", "vlm"])
def test_an_exported_speaker_works_and_leaves_the_rest_behind(tiny, tmp_path, name):
    source = shutil.copytree(tiny.speaker(name), tmp_path / name)
    (source / "evaluation").mkdir()
    (source / "evaluation" / "report.html").write_text("with paintings")
    (source / "notes.txt").write_text("mine")
    out = export(source, tmp_path / "out", repo_id="me/speaker")
    assert files(out).keys() == files(tiny.speaker(name)).keys()
    said = [Speaker.load(folder, float32=True).caption(tiny.images(1), "awe", contrast=1) for folder in (source, out)]
    card = ModelCard.load(out / "README.md")
    assert (
        said[0] == said[1]
        and '"me/speaker"' in card.text
        and "cider" in [row.metric_type for row in card.data.eval_results]
    )


def test_an_exported_dataset_names_every_image(tiny, tmp_path):
    out = export(tiny.dataset, tmp_path / "out", repo_id="me/gallery")
    loaded = datasets.load_dataset(str(out), "contrastive")["train"]
    assert len(loaded) == len(tiny.data.rows("contrastive", "train")) and loaded[0]["anchor_image"].size == (32, 32)
    card = DatasetCard.load(out / "README.md")
    assert len(list(out.glob(card.data["configs"][0]["data_files"][0]["path"][1]))) == 24
    assert 'load_dataset("me/gallery"' in card.text and PreparedDataset(out).fingerprint == tiny.data.fingerprint


def test_an_exported_index_classifier_and_metric_load(tiny, tmp_path):
    assert len(Index(export(tiny.index.folder, tmp_path / "index"))) == 24
    assert (
        ImageClassifier.load(export(tiny.classifier("image-emotion"), tmp_path / "judge")).predict(tiny.images(1)).size
        == 9
    )
    metric = evaluate.load(str(export("rouge_l", tmp_path / "my_rouge", repo_id="me/my_rouge")))
    assert metric.compute(predictions=["a b c d"], references=[["a x c y"]]) == {"rouge_l": pytest.approx(0.5)}
    assert SpaceCard.load(tmp_path / "my_rouge" / "README.md").data.sdk == "static"


def test_the_exported_space_runs_on_its_own_copy_of_the_package(tiny, tmp_path):
    out = export("space", tmp_path / "space")
    assert files(ROOT / "spaces") == {name: content for name, content in files(out).items() if "/" not in name}
    assert {"gradio", "argon2-cffi", "limits"} <= set(
        re.findall(r"^[\w-]+", (out / "requirements.txt").read_text(), re.M)
    )
    card = SpaceCard.load(out / "README.md").data
    assert (card.sdk, card.python_version, card.app_file) == ("gradio", "3.11", "app.py")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    variables = {"ARTEMIS_MODEL": tiny.speaker("sat"), "ARTEMIS_INDEX": tiny.index.folder, "GRADIO_SERVER_PORT": port}
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with (out / "artemis_hf" / "__init__.py").open("a") as file:
        file.write("open('imported', 'w').close()\n")
    with subprocess.Popen([sys.executable, "app.py"], cwd=out, env=environment) as server:
        try:
            while True:
                assert server.poll() is None
                try:
                    client = Client(f"http://127.0.0.1:{port}", verbose=False)
                    break
                except (httpx.HTTPError, ValueError):
                    time.sleep(0.5)
            answer = client.predict(handle_file(tiny.files()[0]), "awe", api_name="/caption")
        finally:
            server.kill()
    assert answer["captions"][0]["speaker"] == "sat" and (out / "imported").exists()


def test_push_uploads_what_export_writes_and_keeps_it_private(tiny, hub, cli, tmp_path):
    kinds = [(tiny.speaker("sat"), "model", None), (tiny.dataset, "dataset", None), ("space", "space", "gradio")]
    for source, kind, sdk in kinds:
        assert cli("push", source, f"me/{kind}")[0] == 0
        assert cli("export", source, "--out", tmp_path / kind, "--repo-id", f"me/{kind}")[0] == 0
        assert hub.repos[f"me/{kind}"] == {"type": kind, "sdk": sdk, "private": True, "files": files(tmp_path / kind)}
    hub.repos["me/model"]["files"]["LICENSE"] = b"mine"
    push(tiny.speaker("vlm"), "me/model")
    assert {"LICENSE", "adapter_config.json"} <= hub.repos["me/model"]["files"].keys()
    assert "config.json" not in hub.repos["me/model"]["files"]


def test_real_data_goes_public_only_when_that_is_said_twice(tiny, hub, tmp_path):
    prepare(tiny.gallery.csvs, tiny.gallery.images, tmp_path / "real")
    for source in (tmp_path / "real", tiny.train("nn", tmp_path / "nn", dataset=tmp_path / "real")):
        with pytest.raises(InputError, match="--may-share-data"):
            push(source, "me/open", public=True)
    assert not hub.repos
    push(tiny.dataset, "me/open", public=True)
    before = dict(hub.repos["me/open"]["files"])
    with pytest.raises(InputError, match="already public"):
        push(tmp_path / "real", "me/open")
    assert hub.repos["me/open"]["files"] == before
    push(tmp_path / "real", "me/open", public=True, may_share_data=True)
    assert b"synthetic" not in hub.repos["me/open"]["files"]["README.md"]


def test_mistakes_are_named(tiny, tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    for call, cause in [
        (lambda: export("space", tmp_path), "exists"),
        (lambda: export("bleurt", tmp_path / "out"), "one of the metrics: bleu, cider"),
        (lambda: push("space", "no-owner"), "has no owner"),
        (lambda: push("space", "a/b/c"), "not a Hub id"),
        (lambda: push("bleu", "me/bleu"), "Go online"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    assert files(tmp_path) == {"mine.txt": b"kept"}
