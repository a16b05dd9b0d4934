"""Serve a study."""

import logging
from pathlib import Path
from typing import Any

import gradio as gr

from artemis_hf.app.access import Access
from artemis_hf.app.annotation_page import AnnotationPage
from artemis_hf.app.review_page import ReviewPage
from artemis_hf.app.server import launch, require_address
from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.errors import InputError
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
    require_address(host)
    pages = _pages(opened, access)
    address = launch(
        pages,
        host,
        port,
        auth=access.check_login if access.logins else None,
        allowed_paths=[str(opened.folder.resolve() / IMAGE_FOLDER)],
        max_file_size=1,  # nothing is uploaded here
        footer_links=[],
    )
    logger.info(f"Serving {opened.folder} at {address} Stop with Ctrl+C: every answer is saved as it comes.")
    if block:
        pages.block_thread()
    return pages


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
