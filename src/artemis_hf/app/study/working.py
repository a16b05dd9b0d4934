"""A worker's path: consent, instructions, tasks, and the end.

A page says that an answer is saved only after reading that from the database.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from artemis_hf.app.study.site import CurrentPage, Page, PageRoute, Refusal, wants_json
from artemis_hf.errors import InputError
from artemis_hf.studies import Assignment, Study, visits
from artemis_hf.studies.controls import read_controls, read_text
from artemis_hf.studies.quality import MAX_CHARACTERS
from artemis_hf.studies.study import BLOCKED
from artemis_hf.studies.visits import Visit

ANSWERED_ELSEWHERE = "Not saved: this task already has another answer from you, perhaps from another tab."

_ACCOUNT = "me"
_NO_IMAGE = "none"

router = APIRouter(prefix="/work/{key}", route_class=PageRoute)


class Answer(BaseModel):
    """The task's form, finished or not."""

    token: str
    choice: str = Field("", pattern=rf"^([0-9]{{1,6}}|{_NO_IMAGE})?$")
    emotion: str = Field("", max_length=200)
    explanation: str = Field("", max_length=20 * MAX_CHARACTERS)
    pasted: int = Field(0, ge=0, le=10**9)
    step: int = Field(1, ge=1, le=2)
    edited: int = Field(0, ge=0, le=10**15)
    """The browser's time, by which the later of two drafts is known."""

    def arguments(self, kind: str) -> dict[str, Any]:
        """For `Study.submit`."""
        if kind == "contrast" and not self.choice:
            raise InputError("Please pick a painting first.")
        if self.choice == _NO_IMAGE:
            return {}
        choice = int(self.choice) if self.choice else None
        return {"choice": choice, "emotion": self.emotion, "explanation": self.explanation}


@router.get("")
def next_step(page: CurrentPage, key: str, saved: str = "") -> Response:
    visit = _visit(page, key)
    notice = "Saved." if saved and visits.has_answered(page.study, visit, saved) else None
    if visit.finished:
        return _render(page, visit, "end", notice=notice, text=read_text(page.study, "end"), complete=True)
    if visit.blocked:
        return _render(page, visit, "refusal", 403, problem=BLOCKED, signed_out=False)
    if not visit.agreed:
        return _render(page, visit, "consent", text=read_text(page.study, "consent"), declined=False)
    if not visit.instructed:
        return instructions_page(page, visit)
    if task := page.study.lease(visit.worker):
        draft = Answer(**visits.read_draft(page.study, visit, task.token) | {"token": task.token})
        return _task_page(page, visit, task, draft, notice=notice)
    if read_controls(page.study).paused:
        return _render(page, visit, "paused", notice=notice)
    return _render(page, visit, "end", notice=notice, text=read_text(page.study, "end"), complete=False)


@router.post("/consent")
def consent(
    page: CurrentPage, key: str, version: Annotated[int, Form(ge=0, le=10**9)], agree: Annotated[bool, Form()] = False
) -> Response:
    visit, text = _visit(page, key), read_text(page.study, "consent")
    if not agree:
        return _render(page, visit, "consent", text=text, declined=True)
    if version != text.version:
        problem = "The text has changed since you opened it. Please read it again."
        return _render(page, visit, "consent", 409, text=text, declined=False, problem=problem)
    visits.record_consent(page.study, visit, version)
    return page.redirect(_home(visit))


@router.get("/instructions")
def instructions(page: CurrentPage, key: str) -> Response:
    return instructions_page(page, _visit(page, key))


@router.post("/instructions")
def start(page: CurrentPage, key: str) -> Response:
    visits.record_instructed(page.study, visit := _visit(page, key))
    return page.redirect(_home(visit))


@router.post("/draft")
def draft(page: CurrentPage, key: str, answer: Annotated[Answer, Form()]) -> Response:
    kept = visits.save_draft(page.study, _visit(page, key), answer.token, answer.model_dump())
    return JSONResponse({"kept": kept})


@router.post("/answer")
def submit(page: CurrentPage, key: str, answer: Annotated[Answer, Form()]) -> Response:
    visit = _visit(page, key)
    try:
        _store(page.study, visit, answer)
    except InputError as error:
        status = error.status if isinstance(error, Refusal) else 422
        if wants_json(page.request):
            return JSONResponse({"problem": str(error)}, status)
        task = page.study.assignment(visit.worker, answer.token)
        return _task_page(page, visit, task, answer, status, problem=str(error))
    following = f"{_home(visit)}?saved={answer.token}"
    return JSONResponse({"next": following}) if wants_json(page.request) else page.redirect(following)


@router.post("/skip")
def skip(page: CurrentPage, key: str, token: Annotated[str, Form()]) -> Response:
    visit = _visit(page, key)
    page.study.skip(visit.worker, token)
    return JSONResponse({"next": _home(visit)}) if wants_json(page.request) else page.redirect(_home(visit))


@router.get("/images/{folder}/{name}")
def image(page: CurrentPage, key: str, folder: str, name: str) -> Response:
    if _visit(page, key).blocked:
        raise Refusal(403, BLOCKED)
    return page.image(f"{folder}/{name}")


def instructions_page(page: Page, visit: Visit | None) -> Response:
    """Without a `visit`, it is MTurk's preview."""
    texts = {name: read_text(page.study, name) for name in ("instructions", "example")}
    pictures = len(read_controls(page.study).example_pictures)
    return _render(page, visit, "instructions", 200, link=page.link, pictures=pictures, **texts)


def _store(study: Study, visit: Visit, answer: Answer) -> None:
    if not visit.agreed:
        raise Refusal(403, "Not saved yet: please reload the page and read the consent text first. Your draft is kept.")
    given = answer.arguments(study.settings.kind)
    stored = study.submit(visit.worker, answer.token, **given, pasted=answer.pasted, visit=visit.key)
    if not (stored or study.is_stored(visit.worker, answer.token, **given)):
        raise Refusal(409, ANSWERED_ELSEWHERE)


def _visit(page: Page, key: str) -> Visit:
    by_link = key != _ACCOUNT
    if not by_link:
        if (name := page.site.login(page.request)) is None:
            raise Refusal(401, "You are signed out, so nothing was saved. Please sign in again.")
        key = visits.account_visit(page.study, name)
    if (visit := visits.find_visit(page.study, key)) is None or by_link != (visit.link is not None):
        raise Refusal(404, "This address is not valid. Please open the link that you were given.")
    page.link = visit.link
    return visit


def _home(visit: Visit) -> str:
    return f"work/{visit.key if visit.link else _ACCOUNT}"


def _task_page(
    page: Page, visit: Visit, task: Assignment, answer: Answer, status: int = 200, **values: Any
) -> Response:
    return _render(page, visit, "task", status, task=task, answer=answer, most=MAX_CHARACTERS, **values)


def _render(page: Page, visit: Visit | None, template: str, status: int = 200, **values: Any) -> Response:
    reviews = visit is not None and visit.link is None and page.site.access.reviews(visit.worker)
    return page.render(template, status, visit=visit, home=visit and _home(visit), reviews=reviews, **values)
