"""The demo's pages and a study's. They need the `demo` and the `study` extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from artemis_hf.errors import InputError

if TYPE_CHECKING:
    from artemis_hf.app.demo import serve_demo, serve_space
    from artemis_hf.app.study import serve_study
    from artemis_hf.app.study.access import add_user

__all__ = ["add_user", "serve_demo", "serve_space", "serve_study"]

# Imported on first use: the demo needs torch and Gradio, and a study's server neither.
_MODULES = {"add_user": "study.access", "serve_demo": "demo", "serve_space": "demo", "serve_study": "study"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] == "demo" and find_spec("gradio") is None:
        raise InputError("The pages need the `demo` extra: pip install 'artemis-hf[demo]'.")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
