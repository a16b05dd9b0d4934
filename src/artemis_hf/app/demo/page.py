"""The demo's one Gradio component, and the two ways in which its script asks for views."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from artemis_hf.app.demo.address import Address
from artemis_hf.app.demo.markup import asset, render
from artemis_hf.app.demo.pictures import MAX_UPLOAD_MB
from artemis_hf.app.demo.state import DemoState
from artemis_hf.app.demo.views import view_at

_VISITORS = 16  # at a time; their steps interleave, so a slow model does not shut out a quick one


def add_page(state: DemoState) -> None:
    def draw(query: str) -> dict[str, str]:
        """The view, with whatever is known already. It skips the queue, so it never waits for a speaker."""
        view = view_at(state, Address.parse(str(query)))
        return {"room": view.address.room, "title": view.draw("title"), "html": view.draw("page")}

    def fill_in(newest: dict[str, int], event: gr.EventData) -> Iterator[Any]:
        """The view's slow parts, again after each step, until it is whole or the visitor has moved on."""
        visit = int(event.visit)
        newest["visit"] = max(newest["visit"], visit)
        view = view_at(state, Address.parse(str(event.query)))

        def parts(done: bool) -> dict[str, Any]:
            return {"visit": visit, "done": done, "parts": {name: view.draw(name) for name in view.parts}}

        for _ in view.work():
            if newest["visit"] != visit:
                break
            yield parts(done=False)
        yield parts(done=True) if newest["visit"] == visit else gr.skip()

    page = gr.HTML(
        html_template=render("frame", "frame", paired=state.browser.paired.any(), max_upload_mb=MAX_UPLOAD_MB),
        css_template=asset("demo.css"),
        js_on_load="\n".join(asset(name) for name in ("visits.js", "looking.js", "uploads.js")),
        server_functions=[draw],
        apply_default_css=False,
        elem_id="museum",
    )
    page.visit(
        fill_in,
        gr.State({"visit": 0}),
        page,
        api_visibility="private",
        show_progress="hidden",
        trigger_mode="multiple",
        concurrency_limit=_VISITORS,
    ).failure(None, js="() => { window.dispatchEvent(new Event('museum-unreachable')); }", api_visibility="private")


def look() -> dict[str, Any]:
    """The options of `launch` that dress the page. The font comes with Gradio, so no other host is asked."""
    fonts: list[Any] = [gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), "system-ui", "sans-serif"]
    theme = gr.themes.Base(primary_hue="stone", neutral_hue="stone", font=fonts).set(
        body_background_fill="#f8f5ef",
        body_background_fill_dark="#171614",
        body_text_color_subdued="#625c52",
        body_text_color_subdued_dark="#aba497",
    )
    return {"theme": theme, "css": asset("window.css"), "footer_links": ["api", "gradio"]}
