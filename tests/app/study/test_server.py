"""Starting, stopping and killing the server, and who may reach one that has no accounts."""

import itertools
import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor

import httpx
import pytest
from small_studies import answer, make_study

from artemis_hf.app import serve_study
from artemis_hf.app.study.access import Access
from artemis_hf.errors import InputError

# Importing either of these now fails.
WITHOUT_GRADIO = "import sys; sys.modules.update(gradio=None, torch=None); from artemis_hf.cli import main; main()"


def test_twenty_clients_and_a_killed_server_lose_and_double_nothing(tmp_path, port):
    study = make_study(tmp_path)
    command = [sys.executable, "-c", WITHOUT_GRADIO, "collect", "serve", study.folder, "--port", str(port)]
    acknowledged, numbers = [], itertools.count()
    deadline, over = time.monotonic() + 600, threading.Event()

    def annotate(name):
        def insist(method, path, **form):
            while time.monotonic() < deadline and not over.is_set():
                try:
                    return client.request(method, path, data=form, follow_redirects=True).raise_for_status().text
                except httpx.TransportError:
                    time.sleep(0.2)
            raise TimeoutError

        # On plain HTTP there is nothing to verify, and each client would load all the certificates.
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False, verify=False) as client:
            insist("POST", "/login", username=name)
            insist("POST", "/work/me/consent", version=0, agree="true")
            insist("POST", "/work/me/instructions")
            while token := re.search(r'name="token" value="(\w+)"', insist("GET", "/work/me")):
                text = f"Answer {next(numbers)} is about the sky."
                for _ in range(2):
                    assert "Saved" in insist("POST", "/work/me/answer", token=token[1], emotion="awe", explanation=text)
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


def test_without_accounts_only_requests_from_this_machine_and_for_it_are_served(study, serve, client, port):
    answer(study, "ann")
    serve(study)
    visitor = client()
    for header in (
        "Host: study.example.org",
        "Host: localhost.example.org:80",
        "X-Forwarded-For: 127.0.0.1",
        "X-Forwarded-Host: study.example.org",
        "X-Forwarded-Proto: https",
        "Forwarded: for=192.0.2.1",
        "X-Real-IP: 192.0.2.1",
        "CF-Connecting-IP: 192.0.2.1",
        "Via: 1.1 proxy",
        "Origin: https://study.example.org",
    ):
        headers = dict([header.split(": ")])
        assert visitor.get("/review/export?file=spreadsheet", headers=headers).status_code == 403, header
        assert (
            visitor.post("/review/workers/erase", data={"worker": "ann", "sure": 1}, headers=headers).status_code == 403
        )
    with socket.create_connection(("127.0.0.1", port)) as bare_proxy:
        bare_proxy.sendall(b"GET /review HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        assert b" 403 " in bare_proxy.recv(100)
    for host in ("localhost", f"LOCALHOST:{port}", f"[::1]:{port}", "[::1]"):
        assert "ann" in visitor.get("/review/export?file=spreadsheet", headers={"Host": host}).text


def test_a_port_in_use_is_named_and_a_closed_server_leaves_one_private_file(study, serve, port):
    (study.folder / "study.sqlite").chmod(0o644)
    serve(study)
    answer(study, "ann"), httpx.get(serve.running.address, trust_env=False).raise_for_status()
    modes = {path.name: path.stat().st_mode & 0o777 for path in study.folder.glob("study.*")}
    assert modes == dict.fromkeys(["study.sqlite", "study.sqlite-wal", "study.sqlite-shm"], 0o600)
    with pytest.raises(InputError, match="another --port"):
        serve_study(study.folder, port=port, block=False)
    serve.stop()
    assert [path.name for path in study.folder.glob("study.*")] == ["study.sqlite"]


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
