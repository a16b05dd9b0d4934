"""How the demo's functions are joined to buttons and to API endpoints."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from markupsafe import escape

from artemis_hf.app.markup import fragment
from artemis_hf.errors import InputError

# Models take turns: side by side they would only share the same cores, and tokenizers are not thread-safe.
_MODELS = "models"


def on_page(triggers: Sequence[Any], show: Callable[..., str], inputs: Sequence[Any], output: gr.HTML) -> Any:
    """`show` takes a `Report` and the inputs' raw values. A visitor's mistake is shown in place of its HTML."""

    def run(progress: gr.Progress = gr.Progress(), *values: Any) -> str:  # noqa: B008
        try:
            return show(lambda text: progress(0, desc=text), *values)
        except InputError as error:
            return fragment("notice", str(error), "problem")

    return gr.on(
        triggers,
        run,
        list(inputs),
        output,
        api_visibility="private",
        concurrency_id=_MODELS,
        preprocess=False,
        scroll_to_output=True,
    )


def endpoint(name: str, answer: Callable[..., Any], inputs: Sequence[Any], queue: str = _MODELS) -> None:
    """`answer` returns JSON. Its signature names the endpoint's parameters, and its docstring describes it."""
    gr.Button(visible=False).click(
        answer, list(inputs), gr.JSON(visible=False), api_name=name, concurrency_id=queue, preprocess=False
    )


def for_api(compute: Callable[..., Any], *values: Any) -> Any:
    try:
        return compute(lambda text: None, *values)
    except InputError as error:
        raise gr.Error(str(escape(str(error))), print_exception=False) from error
