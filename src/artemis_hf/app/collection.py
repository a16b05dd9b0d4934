"""Serve a study."""

import logging
import socket
from pathlib import Path
from typing import Any

import gradio as gr

from artemis_hf.app.access import Access
from artemis_hf.app.annotation_page import AnnotationPage
from artemis_hf.app.markup import stylesheet
from artemis_hf.app.review_page import ReviewPage
from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.errors import InputError, one_line
from artemis_hf.studies import Study

logger = logging.getLogger(__name__)


def serve_study(
    study: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    users: str | Path | None = None,
    lease_minutes: float = 15,
    block: bool = True,
) -> gr.Blocks:
    """Serve the annotation and review pages until interrupted, or without `block`, until the result's `close()`.

    `users` is a CSV file of `name`, `password` and `role`. Any address but loopback needs it.
    """
    if not lease_minutes > 0:
        raise InputError(f"A lease must last more than 0 minutes, not {lease_minutes}.")
    access, opened = Access(host, users), Study(study, lease_minutes=lease_minutes)
    _require_address(host)
    pages = _pages(opened, access)
    try:
        _, address, _ = pages.launch(
            server_name=f"[{host}]" if ":" in host and "[" not in host else host,
            server_port=port,
            auth=access.check_login if access.logins else None,
            allowed_paths=[str(opened.folder.resolve() / IMAGE_FOLDER)],
            css=stylesheet(),
            # Stated, so that no GRADIO_* variable of the environment can open a tunnel or another way in.
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            run_history=False,
            max_file_size=1,  # nothing is uploaded here
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port or 7860}. Choose another --port.") from error
    except Exception as error:  # Gradio calls its own server, and raises a bare Exception if that fails
        pages.close(verbose=False)
        raise InputError(
            f"The server did not start: {one_line(error)} Behind a proxy, add {host} to NO_PROXY."
        ) from error
    logger.info(f"Serving {opened.folder} at {address} Stop with Ctrl+C: every answer is saved as it comes.")
    if block:
        pages.block_thread()
    return pages


def _require_address(host: str) -> None:
    """Gradio would try a hundred ports first, for minutes."""
    try:
        socket.create_server((host.strip("[]"), 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"{host!r} is not an address of this machine. Check --host; 0.0.0.0 is all of them."
        ) from error


def _pages(study: Study, access: Access) -> gr.Blocks:
    title = "Emotions in pictures" + " (synthetic gallery)" * study.settings.synthetic
    with gr.Blocks(title=title, analytics_enabled=False) as pages:
        gr.Markdown(f"# {title}")
        with gr.Tab("Annotate"):
            AnnotationPage(study, access)
        with gr.Tab("Review", visible=not access.logins) as tab:
            ReviewPage(study, access, tab)

        def reveal(request: gr.Request) -> Any:
            return gr.update(visible=access.reviews(request.username))

        if access.logins:
            pages.load(reveal, None, tab, queue=False)
    return pages
