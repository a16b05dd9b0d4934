"""What all of a study's pages share: who is asking, templates and refusals, and the ways in by login or link."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from markdown_it import MarkdownIt
from markupsafe import Markup

from artemis_hf.app.study.access import LOGIN_SECONDS, Access
from artemis_hf.data.image_store import IMAGE_FOLDER, is_stored_name
from artemis_hf.errors import InputError
from artemis_hf.studies import Study
from artemis_hf.studies.controls import read_controls
from artemis_hf.studies.quality import check_name
from artemis_hf.studies.visits import begin_visit, has_links, is_loopback, open_link, read_arrival, returning_visit

_POLICY = "form-action 'self'; frame-ancestors 'self'; default-src 'self'; base-uri 'self'"
_ADD_LOGINS = "Serve it with --users and a file made by `artemis-hf collect add-user`."
_PROXY_HEADER = re.compile(r"via|.*(forwarded|proxy|(real|client|connecting)-?ip|x-original|x-envoy|tailscale).*")
_markdown = MarkdownIt("js-default")  # which shows HTML as text
# The tightest limit is for a name and an address together, so that a stranger cannot easily lock someone out.
_TRIES = parse("5 per 5 minutes")
_FAILURES_OF_ADDRESS = parse("30 per 5 minutes")
_FAILURES_OF_NAME = parse("100 per hour")
_ARRIVALS_OF_ADDRESS = parse("300 per hour")

templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
)
templates.filters |= {
    "markdown": lambda text: Markup(_markdown.render(text)),
    "stored": lambda path: "/".join(path.parts[-3:]),
    "from_json": json.loads,
    "commas": "{:,}".format,
    "percent": "{:.1%}".format,
    "moment": lambda seconds: datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC"),
}


class Refusal(InputError):
    """Shown as a page of its own."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Site:
    """One served study."""

    def __init__(self, access: Access, study: Study) -> None:
        self.access, self.study, self.secret = access, study, read_controls(study).secret
        # Browsers send a host's cookies to all its ports, so each study needs a name of its own.
        self.cookie_name = f"study-{hashlib.sha256(self.secret.encode()).hexdigest()[:8]}"
        self.limiter = FixedWindowRateLimiter(MemoryStorage())

    def require_logins_for_links(self) -> None:
        if not self.access.logins and has_links(self.study):
            raise Refusal(403, f"This study has links for workers, so its review needs logins. {_ADD_LOGINS}")


class Page:
    """One request, and the ways to answer it. Addresses are relative, so that they hold behind any proxy."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.study = self.site.study
        self.root = "../" * (request.url.path.count("/") - 1) or "./"
        self.address = request.client.host if request.client else ""
        self.wants_json = request.headers.get("Accept") == "application/json"

    @cached_property
    def login(self) -> str | None:
        """The name under which the request is signed in."""
        query = "SELECT name, stamp FROM logins WHERE key = ? AND expires > ?"
        with self.study.database.read() as database:
            row = database.execute(query, [self.request.session.get("login"), time.time()]).fetchone()
        if row is None or not self.site.access.logins:
            return row and row["name"]
        stamp = self.site.access.stamp(row["name"], self.site.secret)
        return row["name"] if stamp is not None and stamp == row["stamp"] else None

    def sign_in(self, name: str) -> None:
        self.sign_out()
        key, stamp = secrets.token_hex(16), self.site.access.stamp(name, self.site.secret)
        with self.study.database.write() as database:
            database.execute("INSERT INTO logins VALUES (?, ?, ?, ?)", [key, name, stamp, time.time() + LOGIN_SECONDS])
        self.request.session["login"] = key

    def sign_out(self) -> None:
        """On the server too, so that no copy of the cookie stays valid."""
        if key := self.request.session.get("login"):
            with self.study.database.write() as database:
                database.execute("DELETE FROM logins WHERE key = ? OR expires < ?", [key, time.time()])
        self.request.session.clear()

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        common = {"root": self.root, "settings": self.study.settings, "notice": None, "problem": None}
        headers = {
            "Content-Security-Policy": _POLICY,
            "Referrer-Policy": "same-origin",  # a worker's address is their key
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return HTMLResponse(templates.get_template(f"{template}.html").render(common | values), status, headers)

    def redirect(self, path: str) -> Response:
        return RedirectResponse(self.root + path, 303)

    def image(self, name: str) -> Response:
        if not is_stored_name(file_name := f"{IMAGE_FOLDER}/{name}") or not self.study.image(file_name).is_file():
            raise Refusal(404, "There is no such picture.")
        # Stored pictures are small, and streaming one would take four more turns of the thread pool.
        headers = {"Cache-Control": "private, max-age=86400, immutable"}
        return Response(self.study.image(file_name).read_bytes(), headers=headers, media_type="image/jpeg")

    def refuse(self, status: int, reason: str) -> Response:
        if self.wants_json:
            return JSONResponse({"problem": reason}, status)
        if status == 401 and self.request.method == "GET":
            return self.redirect("")
        return self.render("refusal", status, problem=reason, signed_out=status == 401)


class PageRoute(APIRoute):
    """Refuses outsiders where there are no logins, and forms that other sites send. Shows an `InputError`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            page = request.state.page = Page(request)
            try:
                if request.method == "POST" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
                    raise Refusal(403, "That form came from another site, so nothing was done.")
                if not (page.site.access.logins or _is_local(request)):
                    raise Refusal(403, f"Other machines can reach this study only if it has logins. {_ADD_LOGINS}")
                page.site.require_logins_for_links()
                return await handle(request)
            except RequestValidationError:
                return page.refuse(400, "That request is not one that these pages send. Please reload the page.")
            except InputError as error:
                return page.refuse(error.status if isinstance(error, Refusal) else 400, str(error))

        return guarded


def _is_local(request: Request) -> bool:
    """Whether it came straight from this machine, and was meant for it."""
    # Some proxies add no header. They show by speaking HTTP/1.0, as nginx does, or by the browser's `Origin`.
    if request.scope["http_version"] == "1.0" or any(map(_PROXY_HEADER.fullmatch, request.headers)):
        return False
    sites = [request.headers.get("Host", ""), *request.headers.getlist("Origin")]
    hosts = [re.sub(r"^https?://|:\d+$", "", site.lower()) for site in sites]
    return request.client is not None and all(map(is_loopback, [request.client.host, *hosts]))


async def _current_page(request: Request) -> Page:
    return request.state.page


CurrentPage = Annotated[Page, Depends(_current_page)]
router = APIRouter(route_class=PageRoute)


@router.api_route("/", methods=["GET", "HEAD"])
def home(page: CurrentPage) -> Response:
    if (name := page.login) is None:
        return page.render("sign_in", logins=page.site.access.logins, username="")
    return page.redirect("review" if page.site.access.logins and page.site.access.reviews(name) else "work/me")


@router.post("/login")
def sign_in(
    page: CurrentPage, username: Annotated[str, Form()] = "", password: Annotated[str, Form()] = ""
) -> Response:
    """A browser gets a page, and a script gets JSON."""
    in_browser, access = "text/html" in page.request.headers.get("Accept", ""), page.site.access
    try:
        name = check_name(username)
        if access.logins:
            _check_password(page, name, password)
    except InputError as error:
        status = error.status if isinstance(error, Refusal) else 400
        if not in_browser:
            return JSONResponse({"detail": str(error)}, status)
        return page.render("sign_in", status, logins=access.logins, username=username[:100], problem=str(error))
    page.sign_in(name)
    return page.redirect("") if in_browser else JSONResponse({"success": True})


@router.api_route("/logout", methods=["GET", "POST"])
def sign_out(page: CurrentPage) -> Response:
    page.sign_out()
    return page.redirect("")


@router.get("/join/{token}")
def join(page: CurrentPage, token: str) -> Response:
    link = open_link(page.study, token)
    arrival = read_arrival(link, page.request.query_params)
    if (key := returning_visit(page.study, link, arrival)) is None:
        if not page.site.limiter.hit(_ARRIVALS_OF_ADDRESS, "arrivals", page.address):
            raise Refusal(429, "Too many people have come from your network. Please try again in an hour.")
        key = begin_visit(page.study, link, arrival)
    return page.redirect(f"work/{key}")


def _check_password(page: Page, name: str, password: str) -> None:
    limiter = page.site.limiter
    failures = [(_FAILURES_OF_ADDRESS, "address", page.address), (_FAILURES_OF_NAME, "name", name)]
    if not (all(limiter.test(*limit) for limit in failures) and limiter.hit(_TRIES, "tries", page.address, name)):
        raise Refusal(429, "Too many attempts. Please try again later.")
    if not page.site.access.check_login(name, password):
        for limit in failures:
            limiter.hit(*limit)
        raise Refusal(400, "The name or the password is wrong.")
    limiter.clear(_TRIES, "tries", page.address, name)
