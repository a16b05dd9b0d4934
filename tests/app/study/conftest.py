from urllib.parse import urlsplit

import httpx
import pytest
from small_studies import make_study

from artemis_hf.app import serve_study


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path, "contrast")


@pytest.fixture
def users(tmp_path):
    (tmp_path / "users.csv").write_text("name,password,role\nann,her secret,\neve,other secret,reviewer\n")
    return tmp_path / "users.csv"


class Server:
    """Serves a study on loopback, and gives its address."""

    def __init__(self, port):
        self.port, self.running = port, None

    def __call__(self, study, **options):
        self.running = serve_study(study.folder, port=self.port, block=False, **options)
        return f"http://127.0.0.1:{self.port}"

    def stop(self):
        if self.running:
            self.running.close()
        self.running = None


@pytest.fixture
def serve(port):
    yield (server := Server(port))
    server.stop()


@pytest.fixture
def client(port):
    """Makes a client with cookies of its own, signed in if a login is given."""
    opened = []

    def make(name=None, password=""):
        opened.append(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, follow_redirects=True, timeout=60)
        )
        if name:
            opened[-1].post("/login", data={"username": name, "password": password}).raise_for_status()
        return opened[-1]

    yield make
    for one in opened:
        one.close()


@pytest.fixture
def new_page(chromium, serve):
    """Opens a page with cookies and storage of its own. A script's error, or a call beyond loopback, fails the test."""
    contexts, faults = [], []

    def note_if_outside(request):  # `chromium` blocks it; intercepting every request would be slow
        if urlsplit(request.url).hostname not in ("127.0.0.1", "localhost", None):
            faults.append(request.url)

    def make(**options):
        contexts.append(context := chromium.new_context(**options))
        context.set_default_timeout(30_000)
        context.on("request", note_if_outside)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        return context.new_page()

    yield make
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()
