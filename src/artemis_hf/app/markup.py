"""HTML fragments for the pages. Everything that is put into them is escaped."""

from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined


def _url(path: Path) -> str:
    return f"gradio_api/file={quote(path.as_posix())}"


_templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
_templates.filters["url"] = _url


def fragment(name: str, *arguments: object) -> str:
    """One macro of `fragments.html.jinja`."""
    return str(getattr(_templates.get_template("fragments.html.jinja").module, name)(*arguments))


def stylesheet() -> str:
    return _templates.get_template("pages.css").render()
