"""The tab that browses the gallery's annotations."""

from dataclasses import asdict
from functools import partial
from typing import Any

import gradio as gr

from artemis_hf.app.browsing import MAX_QUERY, Browser, Page
from artemis_hf.app.events import endpoint, for_api
from artemis_hf.app.gallery import DemoGallery
from artemis_hf.app.lazy import Report
from artemis_hf.app.markup import file_url, fragment
from artemis_hf.errors import InputError

_ANY = "any"
_IMAGES = {"file_name": "image", "anchor_image_file_name": "anchor_image"}


class ExplorePage:
    def __init__(self, gallery: DemoGallery) -> None:
        self.gallery, self.browser = gallery, Browser(gallery.rows, gallery.emotions, gallery.languages)
        with gr.Row():
            query = gr.Textbox(
                "",
                label="Search by feeling",
                placeholder="lonely but peaceful",
                max_length=MAX_QUERY,
                max_lines=1,
                submit_btn=True,
                visible=self.browser.searchable,
                scale=2,
                min_width=260,
            )
            emotion = gr.Dropdown([_ANY, *gallery.emotions], value=_ANY, label="Emotion")
            styles = [(name.replace("_", " "), name) for name in (_ANY, *self.browser.styles)]
            style = gr.Dropdown(styles, value=_ANY, label="Style", visible=bool(self.browser.styles))
        pairs = gr.Checkbox(False, label="Only contrastive pairs", visible=bool(self.browser.paired.any()))
        result = gr.HTML(self._html(self._page(lambda text: None, _ANY, _ANY, False, "", 1)), elem_id="rows")
        with gr.Row():
            back = gr.Button("Previous", min_width=90)
            number = gr.Number(1, label="Page", precision=0, container=False, min_width=90)
            forward = gr.Button("Next", min_width=90)
        inputs = [emotion, style, pairs, query, number]
        turns: list[tuple[list[Any], int | None]] = [
            ([query.submit, emotion.change, style.change, pairs.change], None),
            ([back.click], -1),
            ([number.submit], 0),
            ([forward.click], 1),
        ]
        for triggers, step in turns:
            gr.on(
                triggers,
                partial(self._show, step),
                inputs,
                [result, number],
                api_visibility="private",
                concurrency_id="explore",
                trigger_mode="always_last",
                show_progress_on=result,
            )
        endpoint("explore", self.explore, inputs, queue="explore")

    def explore(self, emotion: str, style: str, pairs: bool, query: str, page: int) -> dict[str, Any]:
        """A page of annotations. `emotion` and `style` may be "any"; a `query` puts the nearest in meaning first."""
        found = asdict(for_api(self._page, emotion, style, pairs, query, page))
        for row in found["rows"]:
            for column, key in _IMAGES.items():
                row[key] = (name := row.pop(column)) and file_url(self.gallery.folder / name)
        return found | {"synthetic": self.gallery.synthetic, "predicted_by": self.gallery.predicted_by}

    def _show(
        self,
        step: int | None,
        emotion: str,
        style: str,
        pairs: bool,
        query: str,
        number: int | None,
        progress: gr.Progress = gr.Progress(),  # noqa: B008
    ) -> tuple[str, int]:
        number = 1 if step is None else (number or 1) + step
        try:
            page = self._page(lambda text: progress(0, desc=text), emotion, style, pairs, query, number)
        except InputError as error:
            return fragment("notice", str(error), "problem"), 1
        return self._html(page), page.number

    def _page(self, report: Report, emotion: str, style: str, pairs: bool, query: str | None, number: Any) -> Page:
        if not isinstance(number, int):
            raise InputError(f"The page is a whole number, not {number!r}.")
        chosen = (None if value == _ANY else value for value in (emotion, style))
        return self.browser.page(report, next(chosen), next(chosen), bool(pairs), str(query or ""), number)

    def _html(self, page: Page) -> str:
        return fragment("explore", page, self.gallery, sentiments=self.gallery.emotions.as_dict())
