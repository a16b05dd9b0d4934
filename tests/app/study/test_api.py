"""The Gradio API, as scripts of the first release call it."""

import itertools
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor

import httpx
import pytest
from gradio_client import Client
from small_studies import make_study, sentence

from artemis_hf.app.study.access import Access
from artemis_hf.errors import InputError


def call(client, name, *data):
    """What the page sends for a click, and the values that it gets back."""
    return client.post(f"/gradio_api/run/{name}", json={"data": data}).raise_for_status().json()["data"]


def test_twenty_clients_and_a_killed_server_lose_and_double_nothing(tmp_path, port):
    study = make_study(tmp_path)
    command = [sys.executable, "-m", "artemis_hf", "collect", "serve", study.folder, "--port", str(port)]
    acknowledged, numbers = [], itertools.count()
    deadline, over = time.monotonic() + 600, threading.Event()

    def annotate(name):
        def insist(*request):
            while time.monotonic() < deadline and not over.is_set():
                try:
                    return call(client, *request)
                except httpx.TransportError:
                    time.sleep(0.2)
            raise TimeoutError

        # On plain HTTP there is nothing to verify, and each client would load all the certificates.
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False, verify=False) as client:
            while isinstance(token := insist("start", name)[0], str):
                text = f"Answer {next(numbers)} is about the sky."
                for _ in range(2):
                    assert "Saved" in str(insist("submit", name, token, "", "awe", text))
                acknowledged.append(text)

    def serve_until(reached):
        """Then the server is killed. A server or a client that fails before ends the test at once."""
        with (tmp_path / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
            try:
                while not reached():
                    assert server.poll() is None, f"The server stopped:\n{(tmp_path / 'server.log').read_text()}"
                    for client in filter(Future.done, clients):
                        client.result()
                    time.sleep(0.01)
            finally:
                server.kill()

    with ThreadPoolExecutor(20) as pool:
        clients = [pool.submit(annotate, f"person {number}") for number in range(20)]
        try:
            serve_until(lambda: len(acknowledged) >= 40 or all(map(Future.done, clients)))
            before = set(acknowledged)
            assert before <= {row["explanation"] for row in study.answers("pending")} and 40 <= len(before) < 125
            serve_until(lambda: all(map(Future.done, clients)))
        finally:
            over.set()
    for client in clients:
        client.result()
    rows = study.answers("pending")
    assert sorted(row["explanation"] for row in rows) == sorted(acknowledged)
    assert list(Counter(row["task"] for row in rows).values()) == [5] * 25
    assert len({(row["task"], row["annotator"]) for row in rows}) == 125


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


def test_a_second_answer_and_a_stale_verdict_are_refused(study, serve, client):
    serve(study)
    token, first = call(script := client(), "start", "ann")[0], sentence()
    assert "Saved" in call(script, "submit", "ann", token, "0", "fear", first)[9]
    assert "Not saved" in call(script, "submit", "ann", token, "0", "fear", sentence())[9]
    shown = call(script, "show", "pending", 1)
    assert len(shown) == 33 and first in shown[9] and shown[17] == "1"
    call(script, "review", "pending", 1, *shown[17:25], "rejected", *[None] * 7)
    assert "Not changed" in call(script, "review", "pending", 1, *shown[17:25], "approved", *[None] * 7)[0]
    assert [row["explanation"] for row in study.answers("rejected")] == [first]


def test_gradios_client_signs_in_and_finds_every_endpoint(study, users, serve):
    script = Client(serve(study, users=users), auth=("eve", "other secret"), verbose=False, analytics_enabled=False)
    endpoints = script.view_api(print_info=False, return_format="dict")["named_endpoints"]
    arguments = {name: [item["parameter_name"] for item in info["parameters"]] for name, info in endpoints.items()}
    assert arguments.pop("/review")[:2] == ["status", "page"]
    assert arguments == {name: ["name", "token"] for name in ("/choose", "/choose_none", "/back", "/skip")} | {
        "/start": ["name"],
        "/submit": ["name", "token", "pick", "option", "text"],
        "/show": ["status", "page"],
        "/export": ["spreadsheet"],
        "/reveal": [],
    }
    assert "No pending answers" in script.predict("pending", 1, api_name="/show")[0]
    script.close()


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
