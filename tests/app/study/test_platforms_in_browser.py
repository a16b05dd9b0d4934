"""A worker's whole path, from stand-ins for Prolific and another platform that run on loopback."""

import threading
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect
from small_studies import make_study, sentence

from artemis_hf.studies import list_workers

NO_STORAGE = "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"


@pytest.fixture
def platform():
    """Shows `page` at its root, and notes what comes back. As `localhost`, it is another site than the study's."""

    class StandIn(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, fields = self.path.partition("?")
            if fields:
                server.received.append((self.command, path, dict(parse_qsl(fields)), self.headers["Referer"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write((server.page if path == "/" else "<h1>Received</h1>").encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.received, server.address = [], f"http://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def press(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def test_from_prolific_and_back_with_a_completion_code(study, users, serve, new_page, platform, cli):
    options = ["--url", serve(study, users=users), "--quota", 2, "--return-to", platform.address]
    link = cli("collect", "link", study.folder, "prolific", "--completion-code", "C1X9", *options)[1].strip()
    for name, value in {"PROLIFIC_PID": "5fA1", "STUDY_ID": "st7", "SESSION_ID": "se3"}.items():
        link = link.replace(f"{{{{%{name}%}}}}", value)
    platform.page = f'<a href="{escape(link)}">Open study</a>'
    page = new_page(viewport={"width": 390, "height": 740}, is_mobile=True, has_touch=True)
    page.goto(platform.address)
    page.get_by_text("Open study").click()
    press(page, "I do not agree")
    expect(page.get_by_text("return your submission")).to_be_visible()
    page.get_by_text("Read the text again").click()
    press(page, "I agree")
    expect(page.get_by_role("heading", name="An example")).to_be_visible()
    expect(page.locator(".example img").last).to_have_js_property("naturalWidth", 480)
    press(page, "Start")
    for done in range(2):
        expect(page.locator(".progress")).to_contain_text(f"{done} of 2")
        page.goto(link)  # coming again carries on
        assert "C1X9" not in page.content()
        page.get_by_role("radio", name="Painting 5", exact=True).tap()
        press(page, "Continue")
        page.get_by_label("sadness").tap()
        page.get_by_label("Explanation").fill(sentence())
        press(page, "Submit")
    expect(page.locator("#code")).to_have_text("C1X9")
    page.get_by_role("link", name="Return to Prolific").click()
    expect(page.get_by_text("Received")).to_be_visible()
    assert platform.received == [("GET", "/submissions/complete", {"cc": "C1X9"}, None)]
    assert [(row["platform_id"], row["pending"], row["submissions"]) for row in list_workers(study)] == [
        ("5fA1", 2, ["se3"])
    ]


def test_from_any_platform_and_back_without_cookies_or_storage(users, serve, page, platform, cli, tmp_path):
    study = make_study(tmp_path)
    options = ["--url", serve(study, users=users), "--quota", 2, "--id-parameter", "participantId"]
    options += ["--return-to", f"{platform.address}/credit?study=7&who={{id}}"]
    link = cli("collect", "link", study.folder, "panel", *options)[1].strip()
    platform.page = f'<a href="{link}?other=1&amp;participantId=Px-42">Open study</a>'
    page.add_init_script(NO_STORAGE)
    page.goto(platform.address)
    page.get_by_text("Open study").click()
    press(page, "I agree")
    press(page, "Start")
    for done in range(2):
        expect(page.locator(".progress")).to_contain_text(f"{done} of 2")
        page.wait_for_load_state()
        page.get_by_label("awe").check()
        page.get_by_label("Explanation").fill(text := sentence())
        page.evaluate("sendDraft()")
        page.goto(f"{link}?participantId=Px-42")
        expect(page.get_by_label("Explanation")).to_have_value(text)
        press(page, "Submit")
    page.get_by_role("link", name="Return to Panel").click()
    expect(page.get_by_text("Received")).to_be_visible()
    assert platform.received == [("GET", "/credit", {"study": "7", "who": "Px-42"}, None)]
    assert [(row["name"], row["platform_id"], row["pending"]) for row in list_workers(study)] == [
        ("panel:px-42", "Px-42", 2)
    ]
    assert page.context.cookies() == []
