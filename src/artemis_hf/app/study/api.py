"""The Gradio API of a study, for scripts.

Nobody sees these components. They give each endpoint its arguments, and each value its place in the reply.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr

from artemis_hf.app.demo.markup import file_url
from artemis_hf.app.study.site import Site, templates
from artemis_hf.app.study.working import ANSWERED_ELSEWHERE
from artemis_hf.errors import InputError
from artemis_hf.studies import Assignment, export_study, study_status
from artemis_hf.studies.exports import file_name
from artemis_hf.studies.progress import describe
from artemis_hf.studies.review import STATUSES, describe_stale

Updates = dict[Any, Any]

_NO_IMAGE = -1
_LETTERS = ["A", "B"]
_ROWS = 8
_NOTHING_LEFT = "No task needs you now. A task opens again if another worker leaves it or its answer is rejected."


def build_api(site: Site) -> gr.Blocks:
    with gr.Blocks(analytics_enabled=False) as api:
        _Tasks(site)
        _Review(site)
        review_tab = gr.Column()

        def reveal(request: gr.Request) -> Any:
            return gr.update(visible=site.access.reviews(request.username))

        if site.access.logins:
            _endpoint(reveal, [], [review_tab])
    return api


class _Tasks:
    def __init__(self, site: Site) -> None:
        self.site, self.study, self.kind = site, site.study, site.study.settings.kind
        name, self.token, self.pick = gr.Textbox(label="Your name"), gr.Textbox(), gr.Textbox()
        self.entry, self.first_step, self.second_step = gr.Column(), gr.Column(), gr.Column()
        self.task, self.notice, self.skip_button = gr.HTML(), gr.HTML(), gr.Button()
        self.candidates, self.text = gr.Gallery(interactive=False), gr.Textbox(label="Explanation")
        if self.kind == "compare":
            self.option = gr.Radio(_LETTERS, label="Caption")
        else:
            self.option = gr.Radio(list(self.study.settings.emotions), label="Emotion")
        outputs: list[Any] = [self.token, self.pick, self.entry, self.task, self.first_step, self.candidates]
        outputs += [self.second_step, self.option, self.text, self.notice, self.skip_button]
        _endpoint(self.start, [name], outputs)
        self.candidates.select(self.choose, [name, self.token], outputs, queue=False)
        for handler in (self.choose_none, self.back, self.skip):
            _endpoint(handler, [name, self.token], outputs)
        _endpoint(self.submit, [name, self.token, self.pick, self.option, self.text], outputs)

    def start(self, name: str, request: gr.Request) -> Updates:
        return self._as(name, request, self._next)

    def choose(self, name: str, token: str, request: gr.Request, event: gr.SelectData) -> Updates:
        return self._as(name, request, lambda who: self._show(self.study.assignment(who, token), event.index))

    def choose_none(self, name: str, token: str, request: gr.Request) -> Updates:
        return self._as(name, request, lambda who: self._show(self.study.assignment(who, token), _NO_IMAGE))

    def back(self, name: str, token: str, request: gr.Request) -> Updates:
        return self._as(name, request, lambda who: self._show(self.study.assignment(who, token)))

    def skip(self, name: str, token: str, request: gr.Request) -> Updates:
        def act(who: str) -> Updates:
            self.study.skip(who, token)
            return self._next(who)

        return self._as(name, request, act)

    def submit(self, name: str, token: str, pick: str, option: str | None, text: str, request: gr.Request) -> Updates:
        def act(who: str) -> Updates:
            given = self._answer(pick, option, text)
            if not (self.study.submit(who, token, **given) or self.study.is_stored(who, token, **given)):
                raise InputError(ANSWERED_ELSEWHERE)
            return self._next(who, "Saved. Thank you!")

        return self._as(name, request, act)

    def _answer(self, pick: str, option: str | None, text: str) -> dict[str, Any]:
        if self.kind == "compare":
            return {"choice": _LETTERS.index(option) if option in _LETTERS else None}
        if self.kind == "label":
            return {"emotion": option, "explanation": text}
        if pick == str(_NO_IMAGE):
            return {}
        if not (pick and pick.isdecimal() and len(pick) < 9):
            raise InputError("Please pick a painting first.")
        return {"choice": int(pick), "emotion": option, "explanation": text}

    def _as(self, name: str, request: gr.Request, act: Callable[[str], Updates]) -> Updates:
        try:
            self.site.require_logins_for_links()
            return act(self.site.access.annotator(request.username, name))
        except InputError as error:
            return {self.notice: _fragment("notice", str(error), "problem")}

    def _next(self, who: str, said: str = "") -> Updates:
        if (assignment := self.study.lease(who)) is None:
            hidden = {part: gr.update(visible=False) for part in (self.first_step, self.second_step, self.skip_button)}
            notice = _fragment("notice", f"{said} {_NOTHING_LEFT}".strip())
            return hidden | {self.entry: gr.update(visible=True), self.task: "", self.notice: notice}
        said = said and f"{said} Your answers so far: {assignment.done:,}."
        updates: Updates = self._show(assignment) | {self.notice: _fragment("notice", said)}
        updates[self.option]["value"], updates[self.text]["value"] = None, ""
        return updates

    def _show(self, assignment: Assignment, choice: int | None = None) -> Updates:
        if choice not in (None, _NO_IMAGE, *range(len(assignment.candidates))):
            raise InputError("Please pick one of the paintings that are shown.")
        picking, answering = self.kind == "contrast" and choice is None, choice != _NO_IMAGE
        options = _LETTERS if self.kind == "compare" else list(assignment.emotions)
        updates = {
            self.token: assignment.token,
            self.pick: "" if choice is None else str(choice),
            self.entry: gr.update(visible="hidden"),
            self.task: _fragment("task", self.kind, assignment, choice),
            self.first_step: gr.update(visible=picking),
            self.second_step: gr.update(visible=not picking),
            self.option: gr.update(choices=options, visible=answering),
            self.text: gr.update(visible=answering and self.kind != "compare"),
            self.notice: "",
            self.skip_button: gr.update(visible=True),
        }
        if picking:
            updates[self.candidates] = [str(path) for path in assignment.candidates]
        return updates


class _Review:
    def __init__(self, site: Site) -> None:
        self.site, self.study, self.reviewed = site, site.study, site.study.settings.kind != "compare"
        status, page = (
            gr.Radio(list(STATUSES), value=STATUSES[0], label="Show"),
            gr.Number(1, label="Page", precision=0),
        )
        self.progress, self.download = gr.HTML(), [gr.Textbox(), gr.Textbox()]
        self.rows, self.cards, self.ids = ([kind() for _ in range(_ROWS)] for kind in (gr.Row, gr.HTML, gr.Textbox))
        self.verdicts = [gr.Radio([("Approve", "approved"), ("Reject", "rejected")]) for _ in range(_ROWS)]
        outputs = [self.progress, *self.rows, *self.cards, *self.ids, *self.verdicts]
        _endpoint(self.show, [status, page], outputs)
        _endpoint(self.review, [status, page, *self.ids, *self.verdicts], outputs)
        _endpoint(self.export, [gr.Checkbox(label="For a spreadsheet")], [self.progress, *self.download])

    def show(self, status: str, page: int | None, request: gr.Request) -> Updates:
        return self._as_reviewer(request, lambda: self._page(status, page))

    def review(self, status: str, page: int | None, request: gr.Request, *fields: str | None) -> Updates:
        """`status` is that of the page that listed the answers. One that has another by now is left alone."""

        def act() -> Updates:
            pairs = zip(fields[:_ROWS], fields[_ROWS:], strict=True)
            verdicts = {int(id_): mark for id_, mark in pairs if id_ and mark}
            stale = self.study.review(request.username or "local", verdicts, seen=dict.fromkeys(verdicts, status))
            updates = self._page(status, page)
            if stale:
                updates[self.progress] = _fragment("notice", describe_stale(stale), "problem") + updates[self.progress]
            return updates

        return self._as_reviewer(request, act)

    def export(self, spreadsheet: bool, request: gr.Request) -> Updates:
        def act() -> Updates:
            with tempfile.TemporaryDirectory() as folder:
                export_study(
                    self.study, path := Path(folder) / file_name(self.study, spreadsheet), spreadsheet=spreadsheet
                )
                return dict(zip(self.download, (path.name, path.read_text(encoding="utf-8")), strict=True))

        return dict.fromkeys(self.download, "") | self._as_reviewer(request, act)

    def _as_reviewer(self, request: gr.Request, act: Callable[[], Updates]) -> Updates:
        try:
            self.site.require_logins_for_links()
            if not self.site.access.reviews(request.username):
                raise InputError("Only reviewers may do this.")
            return act()
        except InputError as error:
            return {self.progress: _fragment("notice", str(error), "problem")}

    def _page(self, status: str, page: int | None) -> Updates:
        offset = _ROWS * (max(page or 1, 1) - 1)
        answers = self.study.answers(status, _ROWS, offset) if self.reviewed else []
        lines = describe(study_status(self.study))
        if self.reviewed and not answers:
            lines.append(f"No {status} answers here.")
        updates: Updates = {self.progress: _fragment("lines", lines)}
        for slot in range(_ROWS):
            answer = answers[slot] if slot < len(answers) else None
            updates[self.rows[slot]] = gr.update(visible=True if answer else "hidden")
            updates[self.cards[slot]] = _fragment("answer", self.study, answer) if answer else ""
            updates[self.ids[slot]], updates[self.verdicts[slot]] = str(answer["id"]) if answer else "", None
        return updates


def _endpoint(handler: Callable[..., Any], inputs: list[Any], outputs: list[Any]) -> None:
    gr.Button().click(handler, inputs, outputs, queue=False)


def _fragment(name: str, *arguments: object) -> str:
    macros = templates.get_template("api.html", globals={"url": file_url}).module
    return str(getattr(macros, name)(*arguments))
