"""HTML fragments for the pages. Everything that is put into them is escaped."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from artemis_hf.data.names import ungarbled
from artemis_hf.emotions import ARTEMIS_EMOTIONS


def file_url(path: str | Path) -> str:
    """Relative to the page."""
    return f"gradio_api/file={quote(Path(path).absolute().as_posix())}"


def _painting_title(painting_id: str) -> str:
    """WikiArt's `Style/first-last_some-title` as "First Last, some title". Other ids stay as they are."""
    found = re.fullmatch(r"[A-Z]\w+/([^_/]+)_([^/]+)", ungarbled(painting_id))
    return f"{found[1].title()}, {found[2]}".replace("-", " ") if found else painting_id


_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_templates.filters |= {"url": file_url, "painting_title": _painting_title}


def fragment(name: str, *arguments: object, sentiments: Mapping[str, str] | None = None) -> str:
    """One macro of `fragments.html.jinja`. `sentiments` colour the emotions; by default they are ArtEmis's."""
    context = {"sentiments": sentiments or ARTEMIS_EMOTIONS.as_dict()}
    return str(getattr(_templates.get_template("fragments.html.jinja").make_module(context), name)(*arguments))


def stylesheet() -> str:
    return _templates.get_template("pages.css").render()
