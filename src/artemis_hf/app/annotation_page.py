"""The annotator's page, after the paper's Figure 2.

The page keeps its task's token and the pick in hidden fields, so that a restart of the server costs nobody their task.
"""

from collections.abc import Callable
from typing import Any

import gradio as gr

from artemis_hf.app.access import Access
from artemis_hf.app.markup import fragment
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.studies import Assignment, Study

Updates = dict[Any, Any]

_NO_IMAGE = -1
_LETTERS = ["A", "B"]
_NOTHING_LEFT = "No task needs you now. Some may come back later, if others leave theirs or answers are rejected."


class AnnotationPage:
    """Make it inside a `gr.Blocks`."""

    def __init__(self, study: Study, access: Access) -> None:
        self.study, self.access, self.kind = study, access, study.settings.kind
        self.token, self.pick = gr.Textbox(visible="hidden"), gr.Textbox(visible="hidden")
        with gr.Column() as self.entry:
            self.name = gr.Textbox(label="Your name", max_lines=1, visible="hidden" if access.logins else True)
            start = gr.Button("Start", variant="primary")
        self.task = gr.HTML(elem_id="task")
        with gr.Column(visible=False) as self.first_step:
            self.candidates = gr.Gallery(
                show_label=False, columns=6, allow_preview=False, interactive=False, buttons=[], elem_id="candidates"
            )
            no_image = gr.Button("No Image Available")
        with gr.Column(visible=False) as self.second_step:
            comparing = self.kind == "compare"
            self.option = gr.Radio(
                _LETTERS if comparing else list(EMOTIONS), label="Caption" if comparing else "Emotion"
            )
            self.text = gr.Textbox(label="Explanation", lines=2, info="Name what you see that causes the feeling.")
            with gr.Row():
                back = gr.Button("Back", visible=self.kind == "contrast")
                submit = gr.Button("Submit", variant="primary")
        self.notice = gr.HTML(elem_id="notice")
        self.skip_button = gr.Button("Skip this task", size="sm", visible=False)

        self.outputs: list[Any] = [self.token, self.pick, self.entry, self.task, self.first_step, self.candidates]
        self.outputs += [self.second_step, self.option, self.text, self.notice, self.skip_button]
        held = [self.name, self.token]
        self._on([start.click, self.name.submit], self.start, [self.name])
        self._on([self.candidates.select], self.choose, held)
        self._on([no_image.click], self.choose_none, held)
        self._on([back.click], self.back, held)
        self._on([self.skip_button.click], self.skip, held)
        self._on([submit.click], self.submit, [*held, self.pick, self.option, self.text])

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
            if self.kind == "compare":
                self.study.submit(who, token, choice=_LETTERS.index(option) if option in _LETTERS else None)
            elif self.kind == "label":
                self.study.submit(who, token, emotion=option, explanation=text)
            elif pick == str(_NO_IMAGE):
                self.study.submit(who, token)
            elif pick and pick.isdecimal() and len(pick) < 9:
                self.study.submit(who, token, choice=int(pick), emotion=option, explanation=text)
            else:
                raise InputError("Please pick a painting first.")
            return self._next(who, "Saved. Thank you!")

        return self._as(name, request, act)

    def _on(self, triggers: list[Any], handler: Callable[..., Updates], inputs: list[Any]) -> None:
        gr.on(triggers, handler, inputs, self.outputs, queue=False, show_progress="hidden")

    def _as(self, name: str, request: gr.Request, act: Callable[[str], Updates]) -> Updates:
        """A refusal changes nothing on the page but the notice, so what was typed stays."""
        try:
            return act(self.access.annotator(request.username, name))
        except InputError as error:
            return {self.notice: fragment("notice", str(error), "problem")}

    def _next(self, who: str, said: str = "") -> Updates:
        if (assignment := self.study.lease(who)) is None:
            hidden = {part: gr.update(visible=False) for part in (self.first_step, self.second_step, self.skip_button)}
            notice = fragment("notice", f"{said} {_NOTHING_LEFT}".strip(), "")
            return hidden | {self.entry: gr.update(visible=True), self.task: "", self.notice: notice}
        said = said and f"{said} Your answers so far: {assignment.done:,}."
        updates: dict[Any, Any] = self._show(assignment) | {self.notice: fragment("notice", said, "")}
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
            self.task: fragment("task", self.kind, assignment, choice),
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
