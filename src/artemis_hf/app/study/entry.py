"""The ways in: signing in and out, and following a link."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.responses import JSONResponse
from limits import parse

from artemis_hf.app.study.site import CurrentPage, Page, PageRoute, Refusal
from artemis_hf.errors import InputError
from artemis_hf.studies.quality import check_name
from artemis_hf.studies.visits import begin_visit, open_link, read_arrival, returning_visit

# The tightest limit is for a name and an address together, so that a stranger cannot easily lock someone out.
_TRIES = parse("5 per 5 minutes")
_FAILURES_OF_ADDRESS = parse("30 per 5 minutes")
_FAILURES_OF_NAME = parse("100 per hour")
_ARRIVALS_OF_ADDRESS = parse("300 per hour")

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
