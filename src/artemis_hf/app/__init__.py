"""The Gradio pages. They need the `demo` extra."""

from importlib.util import find_spec

from artemis_hf.errors import InputError

if find_spec("gradio") is None:
    raise InputError("The pages need the `demo` extra: pip install 'artemis-hf[demo]'.")

from artemis_hf.app.collection import serve_study
from artemis_hf.app.demo import serve_demo, serve_space

__all__ = ["serve_demo", "serve_space", "serve_study"]
