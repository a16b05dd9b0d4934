"""A worker's path: consent, instructions, tasks, and the end.

A page says that an answer is saved only after reading that from the database.
"""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from artemis_hf.app.study.site import CurrentPage, Page, PageRoute, Refusal
from artemis_hf.errors import InputError
from artemis_hf.studies import Assignment, Study, visits
from artemis_hf.studies.controls import read_controls, read_text
from artemis_hf.studies.quality import MAX_CHARACTERS
from artemis_hf.studies.study import BLOCKED
from artemis_hf.studies.visits import Visit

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
    version: str = Field("", max_length=20_000, pattern=r"^([a-z0-9]{1,16}=[0-9]{1,9}(&|$))*$")
    """See `visits.save_draft`."""
    discard: bool = False
    """Skipping may discard the draft."""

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
        return _render(page, visit, "end", notice=notice, text=read_text(page.study, "end"))
    if visit.blocked:
        return _render(page, visit, "refusal", 403, problem=BLOCKED, signed_out=False)
    if not visit.agreed:
        return _render(page, visit, "consent", text=read_text(page.study, "consent"), declined=False)
    if not visit.instructed:
        return instructions(page, key)
    if task := page.study.lease(visit.worker):
        draft = Answer(**visits.read_draft(page.study, visit, task.token) | {"token": task.token})
        return _task_page(page, visit, task, draft, notice=notice)
    if (reason := visits.why_no_task(page.study, visit)) is None:
        return page.redirect(_home(visit))
    return _render(page, visit, reason, notice=notice, text=read_text(page.study, "end"))


@router.post("/consent")
def consent(
    page: CurrentPage, key: str, version: Annotated[int, Form(ge=0, le=10**9)], agree: Annotated[bool, Form()] = False
) -> Response:
    visit, text = _visit(page, key), read_text(page.study, "consent")
    if not agree:
        visits.record_consent(page.study, visit, None)
        return _render(page, _visit(page, key), "consent", text=text, declined=True)
    if version != text.version:
        problem = "The text has changed since you opened it. Please read it again."
        return _render(page, visit, "consent", 409, text=text, declined=False, problem=problem)
    visits.record_consent(page.study, visit, version)
    return page.redirect(_home(visit))


@router.get("/instructions")
def instructions(page: CurrentPage, key: str) -> Response:
    texts = {name: read_text(page.study, name) for name in ("instructions", "example")}
    pictures = read_controls(page.study).example_pictures
    return _render(page, _visit(page, key), "instructions", 200, pictures=pictures, **texts)


@router.post("/instructions")
def start(page: CurrentPage, key: str) -> Response:
    visits.record_instructed(page.study, visit := _visit(page, key))
    return page.redirect(_home(visit))


@router.post("/draft")
def draft(page: CurrentPage, key: str, answer: Annotated[Answer, Form()]) -> Response:
    kept = visits.save_draft(page.study, _visit(page, key), answer.token, answer.model_dump())
    return JSONResponse({"kept": kept == answer.version, "version": kept})


@router.post("/answer")
def submit(page: CurrentPage, key: str, answer: Annotated[Answer, Form()]) -> Response:
    visit = _visit(page, key)
    try:
        _store(page.study, visit, answer)
    except InputError as error:
        return _send_back(page, visit, answer, error.status if isinstance(error, Refusal) else 422, problem=str(error))
    return _move_on(page, f"{_home(visit)}?saved={answer.token}")


@router.post("/skip")
def skip(page: CurrentPage, key: str, answer: Annotated[Answer, Form()]) -> Response:
    visit = _visit(page, key)
    written = answer.explanation + visits.read_draft(page.study, visit, answer.token).get("explanation", "")
    if written.strip() and not answer.discard:
        problem = "Skipping discards the explanation that you have begun for this task."
        return _send_back(page, visit, answer, 422, problem=problem, offer="discard")
    page.study.skip(visit.worker, answer.token)
    return _move_on(page, _home(visit))


@router.post("/skipped")
def offer_skipped(page: CurrentPage, key: str) -> Response:
    visits.offer_skipped(page.study, visit := _visit(page, key))
    return page.redirect(_home(visit))


@router.get("/images/{folder}/{name}")
def image(page: CurrentPage, key: str, folder: str, name: str) -> Response:
    if _visit(page, key).blocked:
        raise Refusal(403, BLOCKED)
    return page.image(f"{folder}/{name}")


def _store(study: Study, visit: Visit, answer: Answer) -> None:
    if not visit.agreed:
        raise Refusal(403, "Not saved: you have not agreed to the current consent text. Please reload the page.")
    given = answer.arguments(study.settings.kind)
    stored = study.submit(visit.worker, answer.token, **given, pasted=answer.pasted, visit=visit.key)
    if not (stored or study.is_stored(visit.worker, answer.token, **given)):
        raise Refusal(409, "Not saved: this task already has another answer from you, perhaps from another tab.")


def _visit(page: Page, key: str) -> Visit:
    by_link = key != _ACCOUNT
    if not by_link:
        if (name := page.login) is None:
            raise Refusal(401, "You are signed out, so nothing was saved. Please sign in again.")
        key = visits.account_visit(page.study, name)
    if (visit := visits.find_visit(page.study, key)) is None or by_link != (visit.link is not None):
        raise Refusal(404, "This address is not valid. Please open the link that you were given.")
    return visit


def _home(visit: Visit) -> str:
    return f"work/{visit.key if visit.link else _ACCOUNT}"


def _move_on(page: Page, path: str) -> Response:
    return JSONResponse({"next": path}) if page.wants_json else page.redirect(path)


def _send_back(page: Page, visit: Visit, answer: Answer, status: int, **said: str) -> Response:
    if page.wants_json:
        return JSONResponse(said, status)
    return _task_page(page, visit, page.study.assignment(visit.worker, answer.token), answer, status, **said)


def _task_page(
    page: Page, visit: Visit, task: Assignment, answer: Answer, status: int = 200, **values: Any
) -> Response:
    return _render(page, visit, "task", status, task=task, answer=answer, most=MAX_CHARACTERS, **values)


def _render(page: Page, visit: Visit, template: str, status: int = 200, **values: Any) -> Response:
    reviews = visit.link is None and page.site.access.reviews(visit.worker)
    return page.render(template, status, visit=visit, home=_home(visit), reviews=reviews, **values)
