"""Serve a study: plain pages for workers and reviewers. They need the `study` extra."""

import logging
import mimetypes
import socket
import threading
from contextlib import suppress
from pathlib import Path

from artemis_hf.errors import InputError
from artemis_hf.studies import Study

try:
    import uvicorn
    from fastapi import FastAPI
    from starlette.middleware.body_limit import RequestBodyLimitMiddleware
    from starlette.middleware.sessions import SessionMiddleware
    from starlette.staticfiles import StaticFiles

    from artemis_hf.app.study import reviewing, working
    from artemis_hf.app.study.access import LOGIN_SECONDS, Access
    from artemis_hf.app.study.site import Site, router
except ModuleNotFoundError as error:
    raise InputError(f"A study's pages need {error.name}: pip install 'artemis-hf[study]'.") from error

logger = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 256 * 1024
_DEFAULT_PORTS = range(7860, 7960)


class StudyServer:
    """Serves a study in a thread of its own, at `address`."""

    def __init__(self, site: Site, host: str, port: int | None) -> None:
        listener = _listen(host, port)
        self.address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        self._study = site.study
        self._study.database.start_serving()
        # No access log, since addresses hold workers' ids and keys.
        config = uvicorn.Config(_build_app(site), log_config=None, access_log=False, timeout_graceful_shutdown=5)
        self._server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self.thread.start()

    def close(self) -> None:
        """Finish the requests that are under way, and stop."""
        self._server.should_exit = True
        self.thread.join()
        self._study.database.stop_serving()


def serve_study(
    study: str | Path,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    users: str | Path | None = None,
    lease_minutes: float = 15,
    block: bool = True,
) -> StudyServer:
    """Serve a study's pages. Returns the server, which has an `address`, and whose `close()` stops it.

    Args:
        study: The study's folder.
        host: The address to listen on. Any address but loopback needs `users`.
        port: The port to listen on. By default it is the first free one from 7860.
        users: The logins that `add_user` wrote, which links and proxies need. Without them, anyone may review.
        lease_minutes: How long a task is kept for the person who has it.
        block: Serve until interrupted. If false, return as soon as the server listens.
    """
    if not lease_minutes > 0:
        raise InputError(f"A lease must last more than 0 minutes, not {lease_minutes}.")
    site = Site(Access(host, users), Study(study, lease_minutes=lease_minutes))
    site.require_logins_for_links()
    server = StudyServer(site, host.strip("[]"), port)
    logger.info(
        f"Serving {site.study.folder} at {server.address}\nStop with Ctrl+C: every answer is saved as it comes."
    )
    if block:
        with suppress(KeyboardInterrupt):
            while server.thread.is_alive():
                server.thread.join(0.5)  # on Windows, a wait with no time limit is deaf to Ctrl+C
        server.close()
    return server


def _build_app(site: Site) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.site = site
    for routes in (working.router, router, reviewing.router):
        app.include_router(routes)
    for suffix, kind in {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}.items():
        mimetypes.add_type(kind, suffix)  # Windows' registry often has others, which browsers then refuse
    app.mount("/look", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(SessionMiddleware, site.secret, session_cookie=site.cookie_name, max_age=LOGIN_SECONDS)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)
    return app


def _listen(host: str, port: int | None) -> socket.socket:
    for number in _DEFAULT_PORTS if port is None else [port]:
        with suppress(OSError):
            listener = socket.create_server((host, number), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each reply waits 40 ms
            return listener
    raise InputError(f"Cannot listen on {host}:{port or 7860}. Choose another --port, or a --host of this machine.")
