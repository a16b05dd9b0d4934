"""Starts Gradio's server, the same way for every app."""

import socket
from typing import Any

import gradio as gr

from artemis_hf.errors import InputError, one_line


def launch(pages: gr.Blocks, host: str, port: int | None, **options: Any) -> str:
    """Returns the address, without waiting."""
    try:
        _, address, _ = pages.launch(
            server_name=f"[{host}]" if ":" in host and "[" not in host else host,
            server_port=port,
            # Stated, so that no GRADIO_* variable of the environment can open a tunnel or another way in.
            share=False,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            run_history=False,
            quiet=True,
            prevent_thread_lock=True,
            **options,
        )
    except OSError as error:
        raise InputError(f"Cannot listen on {host}:{port or 7860}. Choose another --port.") from error
    except Exception as error:  # Gradio calls its own server, and raises a bare Exception if that fails
        pages.close(verbose=False)
        raise InputError(
            f"The server did not start: {one_line(error)} Behind a proxy, add {host} to NO_PROXY."
        ) from error
    return address


def require_address(host: str) -> None:
    """Gradio would try a hundred ports first, for minutes."""
    try:
        socket.create_server((host.strip("[]"), 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"{host!r} is not an address of this machine. Check --host; 0.0.0.0 is all of them."
        ) from error
