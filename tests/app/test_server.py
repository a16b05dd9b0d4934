import itertools
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from artemis_hf.app.access import Access
from artemis_hf.errors import InputError
from artemis_hf.studies import start_labelling


def call(client, name, *data):
    """What the page sends for a click, and the values that it gets back."""
    return client.post(f"/gradio_api/run/{name}", json={"data": data}).raise_for_status().json()["data"]


def test_twenty_clients_and_a_killed_server_lose_and_double_nothing(tiny, tmp_path, port):
    study = start_labelling(tiny.gallery.images, tmp_path / "study")
    command = [sys.executable, "-m", "artemis_hf", "collect", "serve", study.folder, "--port", str(port)]
    acknowledged, numbers, halfway = [], itertools.count(), threading.Event()
    deadline = time.monotonic() + 600

    def annotate(name):
        def insist(*request):
            while time.monotonic() < deadline:
                try:
                    return call(client, *request)
                except httpx.TransportError:
                    time.sleep(0.5)
            raise TimeoutError

        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
            while isinstance(token := insist("start", name)[0], str):
                text = f"Answer {next(numbers)} is about the sky."
                for _ in range(2):
                    assert "Saved" in str(insist("submit", name, token, "", "awe", text))
                acknowledged.append(text)
                if len(acknowledged) >= 40:
                    halfway.set()

    servers = [subprocess.Popen(command)]
    try:
        with ThreadPoolExecutor(20) as pool:
            clients = [pool.submit(annotate, f"person {number}") for number in range(20)]
            assert halfway.wait(300)
            servers[0].kill()
            servers[0].wait()
            before = set(acknowledged)
            assert before <= {row["explanation"] for row in study.answers("pending")} and len(before) < 120
            servers.append(subprocess.Popen(command))
            for client in clients:
                client.result()
    finally:
        for server in servers:
            server.kill()
            server.wait()
    rows = study.answers("pending")
    assert sorted(row["explanation"] for row in rows) == sorted(acknowledged)
    assert list(Counter(row["task"] for row in rows).values()) == [5] * 24
    assert len({(row["task"], row["annotator"]) for row in rows}) == 120


def test_logins_guard_the_pages_and_review_is_for_reviewers(study, serve, tmp_path):
    (tmp_path / "users.csv").write_text("Name;Password;Role\r\nann;sécret;\r\neve;other;Reviewer\r\n", "utf-8-sig")
    address = serve(study, users=tmp_path / "users.csv")
    verdict = ("pending", 1, "1", *[""] * 7, "approved", *[None] * 7)
    with httpx.Client(base_url=address, trust_env=False) as ann, httpx.Client(base_url=address, trust_env=False) as eve:
        image = f"/gradio_api/file={study.lease('ann').image}"
        assert ann.post("/gradio_api/run/start", json={"data": ["ann"]}).status_code == 401
        assert ann.get(image).status_code == 401
        assert ann.post("/login", data={"username": "ann", "password": "other"}).status_code == 400
        ann.post("/login", data={"username": "ann", "password": "sécret"}).raise_for_status()
        eve.post("/login", data={"username": "eve", "password": "other"}).raise_for_status()
        assert ann.get(image).status_code == 200
        assert ann.get(f"/gradio_api/file={study.folder / 'study.sqlite'}").status_code == 403

        call(ann, "submit", "eve", call(ann, "start", "eve")[0], "-1", None, "")
        assert "Only reviewers" in call(ann, "show", "pending", 1)[0]
        assert "Only reviewers" in call(ann, "review", *verdict)[0]
        assert [row["annotator"] for row in study.answers("pending")] == ["ann"]
        call(eve, "review", *verdict)
        assert [row["reviewer"] for row in study.answers("approved")] == ["eve"]
        assert "Only reviewers" in call(ann, "export", True)[0] and call(ann, "export", True)[2] == ""
        assert '"ann"' in call(eve, "export", True)[2]


def test_only_loopback_goes_without_logins():
    assert not any(Access(host, None).logins for host in ("127.0.0.1", "localhost", "::1"))
    for host in ("0.0.0.0", "::", "", "192.0.2.1", "localhost.example"):
        with pytest.raises(InputError, match="needs logins"):
            Access(host, None)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("", "lists nobody"), ("a,,", "password is empty"), ("a,b,boss", "unknown role"), ("a,b,\nA,c,", "line 3.*twice")],
)
def test_a_bad_users_file_is_named(tmp_path, rows, cause):
    (tmp_path / "users.csv").write_text(f"name,password,role\n{rows}")
    with pytest.raises(InputError, match=cause):
        Access("127.0.0.1", tmp_path / "users.csv")
