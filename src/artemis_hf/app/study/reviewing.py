"""The reviewer's pages: the dashboard, answers, workers, texts and exports."""

import mimetypes
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Response
from pydantic import BaseModel, Field

from artemis_hf.app.study.site import CurrentPage, Page, PageRoute, Refusal
from artemis_hf.errors import InputError
from artemis_hf.studies import block_worker, erase_worker, export_pay, export_study, list_workers, study_status
from artemis_hf.studies.controls import TEXTS, Text, configure_study, read_text, text_versions, write_text
from artemis_hf.studies.exports import PROLIFIC_LISTS, file_name, prolific_studies
from artemis_hf.studies.quality import FLAGS
from artemis_hf.studies.review import STATUSES, Selection, apply_verdicts, count_judged, list_version, read_answers

_ANSWERS_A_PAGE, _WORKERS_A_PAGE = 20, 100

Status = Literal["pending", "approved", "rejected"]
Start = Annotated[int, Query(ge=0)]
"""How many rows of a list come before this page."""

router = APIRouter(prefix="/review", route_class=PageRoute)


class Verdicts(BaseModel):
    """The form of a page of answers. The lists have an entry for each answer, as the page showed it."""

    id: list[Annotated[int, Field(ge=1, le=10**15)]] = []
    seen: list[Status] = []
    seen_version: list[int] = []
    verdict: Status | None = None
    """For every answer in the whole list that has no mark of its own."""
    newest: int = 0
    version: str = ""
    turn_to: int | None = Field(None, ge=0)


def _reviewer_page(page: CurrentPage) -> Page:
    if page.site.access.logins and page.login is None:
        raise Refusal(401, "You are signed out, so nothing was done. Please sign in again.")
    if not page.site.access.reviews(page.login):
        raise Refusal(403, "Only reviewers may see this page.")
    return page


async def _form_fields(page: CurrentPage) -> dict[str, str]:
    return {name: str(value) for name, value in (await page.request.form()).items()}


FormFields = Annotated[dict[str, str], Depends(_form_fields)]
ReviewerPage = Annotated[Page, Depends(_reviewer_page)]
Selected = Annotated[Selection, Depends(Selection)]


def _show(page: Page, template: str, code: int = 200, /, **values: Any) -> Response:
    """With what `_report` left for it."""
    said = page.request.session.pop("said", {})
    return page.render(template, code, name=page.login, **said | values)


def _report(page: Page, path: str, notice: str | None = None, problem: str | None = None) -> Response:
    """Go to a page that says what was done, so that reloading does not do it again."""
    page.request.session["said"] = {"notice": notice, "problem": problem and problem[:500]}
    return page.redirect(path)


@router.get("")
def dashboard(page: ReviewerPage) -> Response:
    return _show(page, "dashboard", prolific_studies=prolific_studies(page.study), status=study_status(page.study))


@router.get("/figures")
def figures(page: ReviewerPage) -> Response:
    return page.render("figures", status=study_status(page.study))


@router.get("/answers")
def answers(page: ReviewerPage, selection: Selected, start: Start = 0) -> Response:
    with page.study.database.read() as database:
        ids = selection.ids(database)
        shown, paging = _paged(ids, start, _ANSWERS_A_PAGE)
        rows, version = read_answers(database, shown), list_version(database, ids)
    worker = next(iter(list_workers(page.study, selection.worker)), None) if selection.worker else None
    listed = {"selection": selection, "query": urlencode(asdict(selection)), "newest": max(ids, default=0)}
    values = listed | paging | {"statuses": STATUSES, "flags": FLAGS}
    return _show(page, "answers", rows=rows, worker=worker, version=version, **values)


@router.post("/answers")
@router.post("/answers/all")
def save_verdicts(
    page: ReviewerPage, selection: Selected, form: Annotated[Verdicts, Form()], fields: FormFields, start: Start = 0
) -> Response:
    """Every button of the page saves its marks first."""
    shown = dict(zip(form.id, form.seen, strict=False))
    marks = {id_: mark for id_ in shown if (mark := fields.get(f"verdict-{id_}", shown[id_])) != shown[id_]}
    versions = dict(zip(form.id, form.seen_version, strict=False))
    reviewer, notices, problems = page.login or "local", [], []
    with page.study.database.write() as database:
        if form.verdict and selection.status:
            # Only the answers that the page counted: none that came later, and none at all if one has changed.
            ids = [id_ for id_ in selection.ids(database) if id_ <= form.newest]
            rest = {id_: form.verdict for id_ in ids if id_ not in marks}
            if is_current := list_version(database, ids) == form.version:
                apply_verdicts(database, reviewer, rest, {}, form.version)
            # After a double click, the first request has judged them.
            if (judged := count_judged(database, form.version, form.verdict)) or is_current:
                notices.append(f"Answers now {form.verdict}: {judged:,}.")
            elif rest or not marks:
                done = "The unmarked answers were not changed" if marks else "Nothing was changed"
                problems.append(f"{done}, because this list has changed since the page was opened.")
        stale = apply_verdicts(database, reviewer, marks, {id_: versions.get(id_, -1) for id_ in marks})
    if marks or (form.verdict is None and form.turn_to is None):
        notices.append(f"Verdicts saved: {len(marks) - len(stale):,}.")
    if stale:
        listed = ", ".join(map(str, stale))
        problems.append(f"Not changed, as they were reviewed or erased after this page was opened: answers {listed}.")
    if form.turn_to is not None:
        moved_up = len(marks) if selection.status and form.turn_to > start else 0  # the marked ones left the list
        start = max(0, form.turn_to - moved_up)
    return _report(page, _answers_path(selection, start), " ".join(notices), " ".join(problems))


@router.get("/workers")
def workers(page: ReviewerPage, start: Start = 0) -> Response:
    ranked = sorted(list_workers(page.study), key=lambda row: (-row["failed_checks"], -row["flagged"], -row["pending"]))
    rows, paging = _paged(ranked, start, _WORKERS_A_PAGE)
    return _show(page, "workers", rows=rows, **paging)


@router.post("/workers/block")
def block(page: ReviewerPage, worker: Annotated[str, Form()], blocked: Annotated[bool, Form()]) -> Response:
    name = block_worker(page.study, worker, blocked=blocked)
    return _report(page, _answers_path(Selection(worker=name)), f"{name} is {'blocked' if blocked else 'let in'}.")


@router.post("/workers/erase")
def erase(page: ReviewerPage, worker: Annotated[str, Form()], sure: Annotated[bool, Form()] = False) -> Response:
    if not sure:
        return _report(page, _answers_path(Selection(worker=worker)), problem="Nothing was erased. Tick the box.")
    count = erase_worker(page.study, worker)
    return _report(page, "review/workers", f"The worker is erased. Answers removed: {count:,}.")


@router.get("/export")
def export(
    page: ReviewerPage,
    file: Literal["dataset", "spreadsheet", "pay", "approve", "bonuses"],
    per_answer: str = "",
    reward: str = "",
    prolific_study: str | None = None,
) -> Response:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pay.csv"
        try:
            if file == "pay":
                export_pay(page.study, path, per_answer)
            elif file in PROLIFIC_LISTS:
                export_pay(page.study, path, per_answer, reward=reward, prolific_study=prolific_study)
                path = path.with_name(PROLIFIC_LISTS[file])
            else:
                path = path.with_name(file_name(page.study, file == "spreadsheet"))
                export_study(page.study, path, spreadsheet=file == "spreadsheet")
        except InputError as error:
            return _report(page, "review", problem=str(error).replace(", or add --unreviewed", " first"))
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"', "Cache-Control": "no-store"}
        return Response(path.read_bytes(), media_type=mimetypes.guess_type(path)[0], headers=headers)


@router.get("/images/{folder}/{name}")
def image(page: ReviewerPage, folder: str, name: str) -> Response:
    return page.image(f"{folder}/{name}")


@router.post("/pause")
def pause(page: ReviewerPage, paused: Annotated[bool, Form()]) -> Response:
    configure_study(page.study, paused=paused)
    return _report(page, "review", "The study is paused." if paused else "The study is running.")


@router.get("/texts")
def texts(page: ReviewerPage) -> Response:
    return _texts_page(page, unsaved={})


@router.post("/texts")
def save_text(page: ReviewerPage, name: Annotated[str, Form()], fields: FormFields) -> Response:
    """Saves the text of that `name`. Edits of the others stay in their boxes, with the version that they began from."""
    unsaved = {}
    for other in TEXTS:
        if (version := fields.get(f"{other}-version", "")[:9]).isdecimal():
            content = "\n".join(fields.get(other, "").strip().splitlines())
            if content != read_text(page.study, other, int(version)).content:
                unsaved[other] = Text(content, int(version))
    if (edit := unsaved.pop(name, None)) is None:
        return _texts_page(page, unsaved=unsaved, notice=f"You have not changed the {name} text.")
    try:
        write_text(page.study, name, edit.content, replaces=edit.version)
    except InputError as error:
        unsaved[name] = Text(edit.content, read_text(page.study, name).version)
        problem = f"Not saved: {error} Your text is still in its box, beside the one that workers see."
        return _texts_page(page, 409, unsaved=unsaved, problem=problem)
    return _texts_page(page, unsaved=unsaved, notice=f"The {name} text is saved.")


def _texts_page(page: Page, code: int = 200, **values: Any) -> Response:
    return _show(page, "texts", code, versions={name: text_versions(page.study, name) for name in TEXTS}, **values)


def _paged(items: list[Any], start: int, size: int) -> tuple[list[Any], dict[str, int]]:
    if start >= len(items):
        start = max(0, len(items) - size)
    return items[start : start + size], {"start": start, "size": size, "total": len(items)}


def _answers_path(selection: Selection, start: int = 0) -> str:
    return f"review/answers?{urlencode(asdict(selection) | {'start': start})}"
