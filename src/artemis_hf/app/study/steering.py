"""The reviewer's page for what workers read, and the switch that pauses a study."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response

from artemis_hf.app.study.reviewing import ReviewerPage, report, show
from artemis_hf.app.study.site import Page, PageRoute
from artemis_hf.errors import InputError
from artemis_hf.studies import configure_study
from artemis_hf.studies.controls import TEXTS, read_text, write_text

router = APIRouter(prefix="/review", route_class=PageRoute)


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
