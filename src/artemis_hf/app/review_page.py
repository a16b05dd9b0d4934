"""The reviewer's page: progress, and answers to approve or reject."""

import tempfile
from pathlib import Path
from typing import Any

import gradio as gr

from artemis_hf.app.access import Access
from artemis_hf.app.markup import fragment
from artemis_hf.errors import InputError
from artemis_hf.studies import Study, export_study, study_status
from artemis_hf.studies.exports import file_name
from artemis_hf.studies.progress import describe
from artemis_hf.studies.study import STATUSES

_ROWS = 8
# The browser saves the text itself. A file in Gradio's cache could be fetched by any annotator.
_SAVE = """(name, text) => {
    if (!name) return;
    const link = document.createElement("a");
    [link.download, link.href] = [name, URL.createObjectURL(new Blob([text], {type: "text/csv"}))];
    link.click();
}"""
_VERDICTS = [("Approve", "approved"), ("Reject", "rejected")]


class ReviewPage:
    """Make it inside its `tab`. Every handler checks the role itself: hiding the tab protects nothing."""

    def __init__(self, study: Study, access: Access, tab: gr.Tab) -> None:
        self.study, self.access, self.reviewed = study, access, study.settings.kind != "compare"
        self.progress = gr.HTML(elem_id="progress")
        with gr.Row(visible=True if self.reviewed else "hidden"):
            status = gr.Radio(list(STATUSES), value=STATUSES[0], label="Show", scale=4)
            page = gr.Number(1, label="Page", precision=0)
        self.rows, self.cards, self.ids, self.verdicts = [], [], [], []
        for _ in range(_ROWS):
            with gr.Row(visible="hidden") as row:
                with gr.Column(scale=4):
                    self.cards.append(gr.HTML())
                self.verdicts.append(gr.Radio(_VERDICTS, show_label=False, container=False))
                self.ids.append(gr.Textbox(visible="hidden"))
            self.rows.append(row)
        with gr.Row():
            refresh = gr.Button("Refresh")
            approve_rest = gr.Button("Mark the rest as approved", visible=self.reviewed)
            save = gr.Button("Save verdicts", variant="primary", visible=self.reviewed)
        with gr.Row():
            spreadsheet = gr.Checkbox(label="For a spreadsheet: every answer, with its annotator", container=False)
            export = gr.Button("Export")
        self.download = [gr.Textbox(visible="hidden"), gr.Textbox(visible="hidden")]

        outputs: list[Any] = [self.progress, *self.rows, *self.cards, *self.ids, *self.verdicts]
        direct: dict[str, Any] = {"queue": False, "show_progress": "hidden"}
        gr.on([tab.select, refresh.click, status.input, page.input], self.show, [status, page], outputs, **direct)
        save.click(self.review, [status, page, *self.ids, *self.verdicts], outputs, **direct)
        exported = export.click(self.export, spreadsheet, [self.progress, *self.download], **direct)
        exported.success(None, self.download, js=_SAVE)
        approve_rest.click(None, self.verdicts, self.verdicts, js="(...marks) => marks.map(mark => mark ?? 'approved')")

    def show(self, status: str, page: int | None, request: gr.Request) -> dict[Any, Any]:
        if not self.access.reviews(request.username):
            return self._refusal("Only reviewers may see this page.")
        offset = _ROWS * (min(max(page or 1, 1), 10**9) - 1)
        answers = self.study.answers(status, _ROWS, offset) if self.reviewed else []
        lines = describe(study_status(self.study)) + [f"No {status} answers here."] * (self.reviewed and not answers)
        updates: dict[Any, Any] = {self.progress: fragment("lines", lines)}
        for slot in range(_ROWS):
            answer = answers[slot] if slot < len(answers) else None
            updates[self.rows[slot]] = gr.update(visible=True if answer else "hidden")
            updates[self.cards[slot]] = self._card(answer) if answer else ""
            updates[self.ids[slot]], updates[self.verdicts[slot]] = str(answer["id"]) if answer else "", None
        return updates

    def review(self, status: str, page: int | None, request: gr.Request, *fields: str | None) -> dict[Any, Any]:
        if not self.access.reviews(request.username):
            return self._refusal("Only reviewers may review.")
        pairs = zip(fields[:_ROWS], fields[_ROWS:], strict=True)
        try:
            self.study.review(request.username or "local", {int(id_): mark for id_, mark in pairs if id_ and mark})
        except InputError as error:
            return self._refusal(str(error))
        return self.show(status, page, request)

    def export(self, spreadsheet: bool, request: gr.Request) -> dict[Any, Any]:
        nothing = dict.fromkeys(self.download, "")
        if not self.access.reviews(request.username):
            return nothing | self._refusal("Only reviewers may export.")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / file_name(self.study, spreadsheet)
            try:
                export_study(self.study, path, spreadsheet=spreadsheet)
            except InputError as error:
                return nothing | self._refusal(str(error))
            return dict(zip(self.download, (path.name, path.read_text(encoding="utf-8")), strict=True))

    def _refusal(self, reason: str) -> dict[Any, Any]:
        return {self.progress: fragment("notice", reason, "problem")}

    def _card(self, answer: dict[str, Any]) -> str:
        query = self.study.image(answer["shown_file"]) if self.study.settings.kind == "contrast" else None
        return fragment("answer", answer, query, answer["file_name"] and self.study.image(answer["file_name"]))
