"""Who may reach what, and what the server refuses."""

import io
import re
import shutil
import socket
import ssl
import subprocess
import sys
import time
from html import unescape
from pathlib import Path

import httpx
import pytest
from small_studies import answer, make_study, sentence

from artemis_hf.app import add_user
from artemis_hf.app.study import reviewing
from artemis_hf.app.study.access import Access
from artemis_hf.data import read_table
from artemis_hf.errors import InputError
from artemis_hf.studies import configure_study, create_link, list_workers, study_status, visits
from artemis_hf.studies.controls import read_text
from artemis_hf.studies.visits import open_link

JSON = {"Accept": "application/json"}


def field(reply, name):
    return unescape(re.search(rf'name="{name}" value="([^"]*)"', reply.text)[1])


def enter(client, link):
    """Agree and start. Gives the worker's own address, and the first task's token."""
    consent = client.get(link)
    client.post(f"{consent.url}/consent", data={"version": field(consent, "version"), "agree": "true"})
    return str(consent.url), field(client.post(f"{consent.url}/instructions"), "token")


def prolific(study, address, worker="w1", session="s1", quota=10):
    link = create_link(study, "prolific", address, completion_code="CODE7", quota=quota).partition("?")[0]
    return f"{link}?PROLIFIC_PID={worker}&STUDY_ID=x&SESSION_ID={session}"


def filled(token, **changes):
    return {"token": token, "choice": "0", "emotion": "fear", "explanation": sentence()} | changes


def test_a_workers_link_reaches_no_review_and_nobody_elses_work(study, users, serve, client):
    address, worker, ann = serve(study, users=users), client(), client("ann", "her secret")
    link = prolific(study, address, "eve")  # the name of a reviewer's account
    home, token = enter(worker, link)
    worker.post(f"{home}/draft", data=filled(token, explanation="my private draft", version="a=1"))
    assert "my private draft" in worker.get(home).text and not worker.cookies
    for route in reviewing.router.routes:
        (method,), path = route.methods, route.path.format(folder="00", name="a.jpg")
        assert [who.request(method, path, headers=JSON).status_code for who in (worker, ann)] == [401, 403], path
    image = study.lease("bob").image.relative_to(study.folder.resolve())
    replies = [worker.get(f"{place}/{image}", headers=JSON) for place in (home, "/work/me", "/work/0123", "")]
    assert [reply.status_code for reply in replies] == [200, 401, 404, 404]
    assert worker.get(f"{home}/images/%2E%2E/study.sqlite").status_code == 404

    other, _ = enter(worker, prolific(study, address, "w2"))
    assert "not yours" in worker.post(f"{other}/answer", data=filled(token), headers=JSON).json()["problem"]
    assert worker.post(f"{other}/draft", data=filled(token, version="a=2")).json()["kept"] is False
    same_id, _ = enter(worker, link.replace("SESSION_ID=s1", "SESSION_ID=guess"))
    assert same_id != home and "my private draft" not in worker.get(same_id).text
    assert "Saved" not in worker.get(home, params={"saved": token}).text and study.answers("pending") == []


def test_links_close_a_server_that_has_no_logins(study, serve, client):
    address = serve(study)
    assert client().get("/review").status_code == 200
    link = create_link(study, "invitation", address, name="Kim")
    assert [client().get(path).status_code for path in (link, "/review", "/")] == [403] * 3
    serve.stop()
    with pytest.raises(InputError, match="--users"):
        serve(study)


def test_a_link_needs_a_real_id_and_returns_only_where_the_researcher_said(study):
    """Addresses only: nothing here opens a connection."""

    def arrival(platform, query, **options):
        address = create_link(study, platform, "https://study.example.org", completion_code="A&B", **options)
        link = open_link(study, address.partition("?")[0].rpartition("/")[2])
        return visits.find_visit(study, visits.begin_visit(study, link, visits.read_arrival(link, query)))

    general = {"id_parameter": "who", "return_to": "https://panel.example.org/done/?s=1&p={id}"}
    assert arrival("panel", {"who": "a&b"}, **general).return_address == "https://panel.example.org/done/?s=1&p=a%26b"
    ids = {"PROLIFIC_PID": "P", "STUDY_ID": "S", "SESSION_ID": "E"}
    assert arrival("prolific", ids).return_address == "https://app.prolific.com/submissions/complete?cc=A%26B"
    for wrong in ("", " ", "x" * 81, "{{%PROLIFIC_PID%}}", "%SURVEY_CODE%", "${id}"):
        with pytest.raises(InputError, match=r"PROLIFIC_PID is missing|no id of yours"):
            arrival("prolific", ids | {"PROLIFIC_PID": wrong})
        with pytest.raises(InputError, match=r"who is missing|no id of yours"):
            arrival("panel", {"who": wrong}, **general)


def test_consent_comes_first_and_again_when_its_text_changes(study, users, serve, client):
    address, worker, eve = serve(study, users=users), client(), client("eve", "other secret")
    home, token = enter(worker, prolific(study, address))
    edit = {"name": "consent", "consent-version": 0}
    assert "is saved" in eve.post("/review/texts", data=edit | {"consent": "New **terms**."}).text
    stale = eve.post("/review/texts", data=edit | {"consent": "From an older page."})
    assert stale.status_code == 409 and "From an older page." in stale.text
    assert read_text(study, "consent").content == "New **terms**."
    assert worker.post(f"{home}/answer", data=filled(token), headers=JSON).status_code == 403
    old = worker.post(f"{home}/consent", data={"version": 0, "agree": "true"})
    assert old.status_code == 409 and "New <strong>terms</strong>." in old.text
    assert field(worker.post(f"{home}/consent", data={"version": 1, "agree": "true"}), "token") == token


def test_a_pause_gives_no_code_and_a_study_that_runs_dry_does(users, serve, client, tmp_path):
    study = make_study(tmp_path, per_task=1)
    address, worker, eve = serve(study, users=users), client(), client("eve", "other secret")
    home, token = enter(worker, prolific(study, address))
    eve.post("/review/pause", data={"paused": "True"})
    paused = worker.post(f"{home}/answer", data=filled(token)).text
    assert "Saved." in paused and "is paused" in paused and "CODE7" not in paused
    eve.post("/review/pause", data={"paused": "False"})
    for _ in range(24):
        answer(study, "bob")
    assert "CODE7" in worker.get(home).text
    late = worker.get(prolific(study, address, "w2")).url
    worker.post(f"{late}/consent", data={"version": 0, "agree": "true"})
    nothing = worker.post(f"{late}/instructions").text
    assert "please return this study" in nothing and "CODE7" not in nothing


def test_bulk_verdicts_reach_only_what_the_page_counted(study, serve, client):
    configure_study(study, min_seconds=0)
    for name, pasted in (("ann", 0), ("ann", 99), ("bob", 0), ("ann", 0)):
        answer(study, name, pasted=pasted)
    serve(study)
    eve = client()

    def opened(**selection):
        page = eve.get("/review/answers", params=selection)
        counted = {name: field(page, name) for name in ("newest", "version")}
        return lambda verdict: eve.post("/review/answers/all", params=selection, data=counted | {"verdict": verdict})

    unflagged, everything = opened(worker="ann", flag="none"), opened()
    answer(study, "ann")
    assert "Answers now rejected: 2." in unflagged("rejected").text
    assert "Nothing was changed" in everything("approved").text
    assert [[row["id"] for row in study.answers(status)] for status in ("rejected", "pending")] == [[1, 4], [2, 3, 5]]
    assert "rejected by local" in eve.get("/review/answers?status=rejected&start=99").text
    assert "Nothing was erased" in eve.post("/review/workers/erase", data={"worker": "ann"}).text
    assert "Answers removed: 4." in eve.post("/review/workers/erase", data={"worker": "ann", "sure": "true"}).text
    assert [row["name"] for row in list_workers(study)] == ["bob"]


def test_oversized_malformed_and_foreign_requests_store_nothing(study, users, serve, client):
    address, worker, eve = serve(study, users=users), client(), client("eve", "other secret")
    home, token = enter(worker, prolific(study, address))
    assert worker.post(f"{home}/answer", data=filled(token, explanation="word " * 60_000)).status_code == 413
    for change in ({"choice": "-1"}, {"choice": "24"}, {"choice": ""}, {"pasted": "9" * 30}, {"emotion": "awe"}):
        assert worker.post(f"{home}/answer", data=filled(token, **change)).status_code in (400, 422)
    assert (
        eve.post("/review/pause", data={"paused": "true"}, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    )
    assert study.answers("pending") == [] and not study_status(study)["paused"]


def test_guessing_a_password_is_cut_off_without_locking_others_out(study, users, serve, client):
    serve(study, users=users)

    def attempt(name, password):
        return client().post("/login", data={"username": name, "password": password}).status_code

    assert [attempt("Ann ", f"guess {number}") for number in range(6)] == [400] * 5 + [429]
    assert attempt("ann", "her secret") == 429
    assert [attempt("eve", "other secret") for _ in range(6)] == [200] * 6


def test_adding_a_user_hashes_every_password_and_a_new_one_ends_old_logins(
    study, users, serve, client, cli, monkeypatch
):
    users.write_text("User;Password;Role;Team\r\nAnn;her sécret;;north\r\neve;other secret;Reviewer;\r\n", "utf-8-sig")
    serve(study, users=users)
    monkeypatch.setattr(sys, "stdin", io.StringIO("his own secret\n"))
    assert cli("collect", "add-user", users, "Bob")[0] == 0
    rows = read_table(users).to_pylist()
    assert [(row["name"], row["role"], row["team"]) for row in rows] == [
        ("Ann", "annotator", "north"),
        ("eve", "reviewer", ""),
        ("bob", "annotator", ""),
    ]
    assert all(row["password"].startswith("$argon2id$") for row in rows) and users.stat().st_mode & 0o077 == 0
    client("ann", "her sécret"), client("bob", "his own secret")
    eve = client("eve", "other secret")
    assert not any(Access("::", users).check_login(*pair) for pair in [("eve", rows[1]["password"]), ("nobody", "")])
    assert eve.get("/review", headers=JSON).status_code == 200
    add_user(users, "eve", "a newer secret")
    assert eve.get("/review", headers=JSON).status_code == 401
    assert client("eve", "a newer secret").get("/review", headers=JSON).status_code == 200
    with pytest.raises(InputError, match="too short"):
        add_user(users, "eve", "short")


def test_a_removed_account_is_signed_out_and_the_last_one_stays(study, users, serve, client, cli):
    serve(study, users=users)
    ann = client("ann", "her secret")
    assert cli("collect", "remove-user", users, "Ann")[0] == 0
    assert ann.get("/work/me", headers=JSON).status_code == 401
    assert client().post("/login", data={"username": "ann", "password": "her secret"}).status_code == 400
    assert "no account" in cli("collect", "remove-user", users, "ann")[2]
    assert "last account" in cli("collect", "remove-user", users, "eve")[2]
    assert client("eve", "other secret").get("/review", headers=JSON).status_code == 200


def test_the_server_keeps_a_draft_only_from_a_tab_that_saw_the_last_one(study, users, serve, client):
    home, token = enter(worker := client(), prolific(study, serve(study, users=users)))
    versions = ["a=2", "a=1", "b=7", "a=2&b=8", "a=3"]
    replies = [worker.post(f"{home}/draft", data=filled(token, explanation=one, version=one)) for one in versions]
    assert [reply.json()["kept"] for reply in replies] == [True, False, False, True, False]
    assert "Skipping discards" in worker.post(f"{home}/skip", data={"token": token}).text
    assert "a=2&amp;b=8</textarea>" in worker.get(home).text


def test_a_form_that_is_sent_twice_is_applied_once_and_never_undoes_later_work(study, serve, client):
    for _ in range(3):
        answer(study, "ann")
    serve(study)
    page = (eve := client()).get("/review/answers")
    form = {name: field(page, name) for name in ("newest", "version")}
    form |= {"id": [1, 2, 3], "seen": ["pending"] * 3, "seen_version": [0] * 3, "verdict-2": "rejected"}
    for _ in range(2):
        said = eve.post("/review/answers/all", data=form | {"verdict": "approved"}).text
        assert "Answers now approved: 2. Verdicts saved: 1." in said and 'id="problem"' not in said
    assert [len(row["history"]) for status in ("approved", "rejected") for row in study.answers(status)] == [1, 1, 1]
    study.review("joe", {1: "pending", 2: "pending", 3: "pending"})  # the list looks as it did
    said = eve.post("/review/answers/all", data=form | {"verdict": "approved"}).text
    assert "this list has changed" in said and "answers 2." in said and len(study.answers("pending")) == 3


@pytest.fixture
def https(port, tmp_path):
    """nginx with the recipe of the docs, on loopback. Gives a client that trusts its certificate."""
    if not ((nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")) and shutil.which("openssl")):
        pytest.skip("nginx or openssl is not installed")
    certificate, key = tmp_path / "fullchain.pem", tmp_path / "privkey.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        outer = probe.getsockname()[1]
    docs = (Path(__file__).parents[3] / "docs" / "crowd.md").read_text(encoding="utf-8")
    recipe = re.search(r"```nginx\n(.*?)```", docs, re.DOTALL)[1]
    recipe = recipe.replace("listen 443", f"listen 127.0.0.1:{outer}").replace(":7860", f":{port}")
    recipe = recipe.replace("/etc/letsencrypt/live/study.example.org", str(tmp_path))
    assert recipe.count("listen") == recipe.count("listen 127.0.0.1:") == 1
    folders = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    whole = f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {folders} {recipe} }}"
    (tmp_path / "nginx.conf").write_text(whole)
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            while proxy.poll() is None and not (tmp_path / "nginx.pid").exists():
                time.sleep(0.05)
            trust = ssl.create_default_context(cafile=certificate)
            address = f"https://127.0.0.1:{outer}"
            with httpx.Client(
                base_url=address, verify=trust, trust_env=False, follow_redirects=True, timeout=60
            ) as client:
                yield client
        finally:
            proxy.terminate()


def test_the_https_recipe_of_the_docs(study, users, serve, https):
    serve(study, users=users)
    address = str(https.base_url)
    home, token = enter(https, prolific(study, address, quota=1))
    assert home.startswith(address) and "CODE7" in https.post(f"{home}/answer", data=filled(token)).text
    assert https.post(f"{home}/answer", data=filled(token, explanation="word " * 60_000)).status_code == 413
    login = https.post("/login", data={"username": "eve", "password": "other secret"})
    assert {"secure", "httponly", "samesite=lax"} <= set(login.headers["Set-Cookie"].lower().split("; "))
    assert "prolific:w1" in https.get("/review/workers").text
    wrong = {"username": "ann", "password": "wrong"}
    replies = [https.post("/login", data=wrong, headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(6)]
    assert replies[-1].status_code == 429  # the proxy replaces what a visitor says their address is


def test_a_worker_sees_the_examples_picture_and_a_reviewer_downloads_prolifics_lists(study, users, serve, client):
    configure_study(study, example_pictures=[study.lease("bob").image])
    address, worker, eve = serve(study, users=users), client(), client("eve", "other secret")
    home, token = enter(worker, prolific(study, address, quota=1))
    picture = re.search(r'<img src="(work/[^"]+)"', worker.get(f"{home}/instructions").text)[1]
    assert worker.get(picture).content == study.lease("bob").image.read_bytes()
    worker.post(f"{home}/answer", data=filled(token))

    def download(file):
        return eve.get("/review/export", params={"file": file, "per_answer": 2, "reward": 1.5}).text

    assert "still unreviewed: 1" in download("bonuses")
    study.review("eve", {1: "approved"})
    assert (download("approve"), download("bonuses")) == ("s1\n", "w1,0.50\n")
