"""The reviewer's pages: the dashboard, answers, workers and exports."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Query, Response
from pydantic import Field

from artemis_hf.app.study.site import CurrentPage, Page, PageRoute, Refusal
from artemis_hf.errors import InputError
from artemis_hf.studies import (
    block_worker,
    configure_study,
    erase_worker,
    export_pay,
    export_study,
    list_workers,
    study_status,
)
from artemis_hf.studies.controls import TEXTS, read_text, write_text
from artemis_hf.studies.exports import file_name
from artemis_hf.studies.quality import FLAGS
from artemis_hf.studies.review import STATUSES, Selection, apply_verdicts, describe_stale, read_answers

_ANSWERS_A_PAGE, _WORKERS_A_PAGE = 20, 100

Status = Literal["pending", "approved", "rejected"]
PageNumber = Annotated[int, Query(alias="page", ge=1)]

router = APIRouter(prefix="/review", route_class=PageRoute)
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 470, 10, 190


def _reviewer_page(page: CurrentPage) -> Page:
    login = page.site.login(page.request)
    if page.site.access.logins and login is None:
        raise Refusal(401, "You are signed out, so nothing was done. Please sign in again.")
    if not page.site.access.reviews(login):
        raise Refusal(403, "Only reviewers may see this page.")
    return page


def _selection(status: str = "pending", worker: str = "", flag: str = "") -> Selection:
    return Selection(status, worker, flag)


async def _verdict_fields(page: CurrentPage) -> dict[str, str]:
    """Each answer's radio buttons are named after its id."""
    form = await page.request.form()
    return {name.removeprefix("verdict-"): str(form[name]) for name in form if name.startswith("verdict-")}


ReviewerPage = Annotated[Page, Depends(_reviewer_page)]
Selected = Annotated[Selection, Depends(_selection)]


def show(page: Page, template: str, code: int = 200, /, **values: Any) -> Response:
    """With what `report` left for it."""
    said = page.request.session.pop("said", {})
    return page.render(template, code, name=page.site.login(page.request), **said | values)


def report(page: Page, path: str, notice: str | None = None, problem: str | None = None) -> Response:
    """Go to a page that says what was done, so that reloading does not do it again."""
    page.request.session["said"] = {"notice": notice, "problem": problem and problem[:500]}
    return page.redirect(path)


@router.get("")
def dashboard(page: ReviewerPage) -> Response:
    return show(page, "dashboard", **_figures(page))


@router.get("/figures")
def figures(page: ReviewerPage) -> Response:
    return page.render("figures", **_figures(page))


@router.get("/answers")
def answers(page: ReviewerPage, selection: Selected, number: PageNumber = 1) -> Response:
    with page.study.database.read() as database:
        ids = selection.ids(database)
        shown, paging = _paged(ids, number, _ANSWERS_A_PAGE)
        rows = read_answers(database, shown)
    worker = next(iter(list_workers(page.study, selection.worker)), None) if selection.worker else None
    values = {"selection": selection, "query": urlencode(asdict(selection)), "statuses": STATUSES, "flags": FLAGS}
    return show(page, "answers", rows=rows, newest=max(ids, default=0), worker=worker, **values, **paging)


@router.post("/answers")
def save_verdicts(
    page: ReviewerPage,
    selection: Selected,
    ids: Annotated[list[Annotated[int, Field(ge=1, le=10**15)]], Form(alias="id")],
    seen: Annotated[list[Status], Form()],
    chosen: Annotated[dict[str, str], Depends(_verdict_fields)],
    number: PageNumber = 1,
) -> Response:
    before = dict(zip(ids, seen, strict=False))
    verdicts = {id_: status for id_ in before if (status := chosen.get(str(id_), before[id_])) != before[id_]}
    stale = page.study.review(_reviewer(page), verdicts, seen=before)
    notice = f"Verdicts saved: {len(verdicts) - len(stale):,}."
    return report(page, _answers_path(selection, number), notice, describe_stale(stale) if stale else None)


@router.post("/answers/all")
def judge_all(
    page: ReviewerPage,
    selection: Selected,
    verdict: Annotated[Status, Form()],
    newest: Annotated[int, Form()],
    total: Annotated[int, Form()],
) -> Response:
    """Only the answers that the page counted: none that came later, and none at all if someone has judged one."""
    with page.study.database.write() as database:
        ids = [id_ for id_ in selection.ids(database) if id_ <= newest]
        if len(ids) != total or not selection.status:
            problem = "Nothing was changed, because some of those answers were reviewed after this page was opened."
            return report(page, _answers_path(selection), problem=problem)
        apply_verdicts(database, _reviewer(page), dict.fromkeys(ids, verdict), {})
    return report(page, _answers_path(selection), f"Answers now {verdict}: {total:,}.")


@router.get("/workers")
def workers(page: ReviewerPage, number: PageNumber = 1) -> Response:
    ranked = sorted(list_workers(page.study), key=lambda row: (-row["failed_checks"], -row["flagged"], -row["pending"]))
    rows, paging = _paged(ranked, number, _WORKERS_A_PAGE)
    return show(page, "workers", rows=rows, **paging)


@router.post("/workers/block")
def block(page: ReviewerPage, worker: Annotated[str, Form()], blocked: Annotated[bool, Form()]) -> Response:
    name = block_worker(page.study, worker, blocked=blocked)
    return report(page, _answers_path(Selection("pending", name)), f"{name} is {'blocked' if blocked else 'let in'}.")


@router.post("/workers/erase")
def erase(page: ReviewerPage, worker: Annotated[str, Form()], sure: Annotated[bool, Form()] = False) -> Response:
    if not sure:
        return report(page, _answers_path(Selection("pending", worker)), problem="Nothing was erased. Tick the box.")
    return report(
        page, "review/workers", f"The worker is erased. Answers removed: {erase_worker(page.study, worker):,}."
    )


@router.get("/export")
def export(page: ReviewerPage, file: Literal["dataset", "spreadsheet", "pay"], per_answer: str = "") -> Response:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / ("pay.csv" if file == "pay" else file_name(page.study, file == "spreadsheet"))
        try:
            if file == "pay":
                export_pay(page.study, path, per_answer)
            else:
                export_study(page.study, path, spreadsheet=file == "spreadsheet")
        except InputError as error:
            return report(page, "review", problem=str(error).replace(", or add --unreviewed", " first"))
        headers = {"Content-Disposition": f'attachment; filename="{path.name}"', "Cache-Control": "no-store"}
        return Response(path.read_bytes(), media_type="text/csv", headers=headers)


@router.get("/images/{folder}/{name}")
def image(page: ReviewerPage, folder: str, name: str) -> Response:
    return page.image(f"{folder}/{name}")


def _figures(page: Page) -> dict[str, Any]:
    status = study_status(page.study)
    return {"status": status, "chart": balance_chart(status.get("balance", []))}


def _paged(items: list[Any], number: int, size: int) -> tuple[list[Any], dict[str, int]]:
    pages = max(1, math.ceil(len(items) / size))
    number = min(number, pages)
    return items[(number - 1) * size : number * size], {"number": number, "pages": pages, "total": len(items)}


def _answers_path(selection: Selection, number: int = 1) -> str:
    return f"review/answers?{urlencode(asdict(selection) | {'page': number})}"


def _reviewer(page: Page) -> str:
    return page.site.login(page.request) or "local"


@router.post("/pause")
def pause(page: ReviewerPage, paused: Annotated[bool, Form()]) -> Response:
    configure_study(page.study, paused=paused)
    return report(page, "review", "The study is paused." if paused else "The study is running.")


@router.get("/texts")
def texts(page: ReviewerPage) -> Response:
    return _texts_page(page, unsaved={})


@router.post("/texts")
def save_text(
    page: ReviewerPage,
    name: Annotated[Literal["consent", "instructions", "example", "end"], Form()],
    version: Annotated[int, Form()],
    content: Annotated[str, Form()] = "",
) -> Response:
    try:
        write_text(page.study, name, content, replaces=version)
    except InputError as error:
        problem = f"Not saved: {error} Your text is still in its box, beside the one that workers see."
        return _texts_page(page, 409, unsaved={name: content}, problem=problem)
    return report(page, "review/texts", f"The {name} text is saved.")


def _texts_page(page: Page, code: int = 200, **values: Any) -> Response:
    return show(page, "texts", code, texts={name: read_text(page.study, name) for name in TEXTS}, **values)


def balance_chart(points: Sequence[Mapping[str, float]]) -> dict[str, Any] | None:
    """The shares of positive and negative labels, from 0 to 100%, against the number of answers."""
    if len(points) < 2:
        return None

    def height(share: float) -> float:
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    across = [round(_LEFT + point["answers"] / points[-1]["answers"] * (_RIGHT - _LEFT), 1) for point in points]
    lines = {
        side: [f"{x},{height(point[side])}" for x, point in zip(across, points, strict=True)]
        for side in ("positive", "negative")
    }
    return {
        "lines": lines,
        "gap": lines["positive"] + lines["negative"][::-1],
        "ticks": {f"{share:.0%}": height(share) for share in (0, 0.25, 0.5, 0.75, 1)},
        "left": _LEFT,
        "right": _RIGHT,
        "bottom": _BOTTOM,
    }
