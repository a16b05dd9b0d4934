"""Serve a study: plain pages for workers and reviewers, beside a Gradio API for scripts."""

import logging
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import gradio as gr
from fastapi import FastAPI
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from artemis_hf.app.server import launch, require_address
from artemis_hf.app.study import entry, reviewing, steering, working
from artemis_hf.app.study.access import Access
from artemis_hf.app.study.api import build_api
from artemis_hf.app.study.site import Site
from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.errors import InputError
from artemis_hf.studies import Study

logger = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 256 * 1024
_LOGIN_SECONDS = 7 * 24 * 3600


def serve_study(
    study: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    users: str | Path | None = None,
    lease_minutes: float = 15,
    block: bool = True,
) -> gr.Blocks:
    """Serve the annotation and review pages of a study.

    Args:
        study: The study's folder.
        host: The address to listen on. Any address but loopback needs `users`.
        port: The port to listen on. By default it is the first free one from 7860.
        users: A CSV file of logins with the columns `name`, `password` and `role`, as `add_user` writes it. A study
            that has links needs one. Without it, people type their own names and anyone may review.
        lease_minutes: How long a task is kept for the person who has it.
        block: Serve until interrupted. If false, return as soon as the server runs.

    Returns:
        The Gradio app, whose `close()` stops the server.
    """
    if not lease_minutes > 0:
        raise InputError(f"A lease must last more than 0 minutes, not {lease_minutes}.")
    site = Site(Access(host, users), Study(study, lease_minutes=lease_minutes))
    site.require_logins_for_links()
    require_address(host)

    @asynccontextmanager
    async def serving(app: FastAPI) -> AsyncIterator[None]:
        app.state.site = site
        site.study.database.start_serving()
        yield
        site.study.database.stop_serving()

    routes = [route for part in (working, entry, reviewing, steering) for route in part.router.routes]
    for suffix, kind in {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(kind, suffix)  # Windows' registry often has others, which browsers then refuse
    routes.append(Mount("/look", StaticFiles(directory=Path(__file__).with_name("static"))))
    middleware = [
        Middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES),
        Middleware(SessionMiddleware, secret_key=site.secret, session_cookie=site.cookie_name, max_age=_LOGIN_SECONDS),
    ]
    api = build_api(site)
    address = launch(
        api,
        host,
        port,
        app_kwargs={"routes": routes, "middleware": middleware, "lifespan": serving},
        auth_dependency=site.login if site.access.logins else None,
        allowed_paths=[str(site.study.folder.resolve() / IMAGE_FOLDER)],
        max_file_size=1,  # nothing is uploaded here
    )
    logger.info(f"Serving {site.study.folder} at {address}\nStop with Ctrl+C: every answer is saved as it comes.")
    if block:
        api.block_thread()
    return api
