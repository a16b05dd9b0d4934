"""The demo's pages and a study's. They need the `demo` extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from artemis_hf.errors import InputError

if find_spec("gradio") is None:
    raise InputError("The pages need the `demo` extra: pip install 'artemis-hf[demo]'.")

from artemis_hf.app.study import serve_study
from artemis_hf.app.study.access import add_user

if TYPE_CHECKING:
    from artemis_hf.app.demo.serving import serve_demo
    from artemis_hf.app.demo.space import serve_space

__all__ = ["add_user", "serve_demo", "serve_space", "serve_study"]


def __getattr__(name: str) -> Any:
    # The demo needs torch, which would make a study's server slow to restart.
    if module := {"serve_demo": "demo.serving", "serve_space": "demo.space"}.get(name):
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
