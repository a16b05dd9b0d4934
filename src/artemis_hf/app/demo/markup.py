"""The demo's templates. Everything that is put into them is escaped."""

import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from artemis_hf.data import credits
from artemis_hf.data.names import ungarbled
from artemis_hf.emotions import OPPOSITE

_PAPER = "https://arxiv.org/abs/2204.07660"
_SMALL_WORDS = {"a", "an", "and", "at", "by", "de", "for", "from", "in", "of", "on", "the", "to", "van", "with"}


class Label(NamedTuple):
    """What a museum would write beside a painting."""

    title: str
    artist: str | None = None

    def __str__(self) -> str:
        return f"{self.title}, by {self.artist}" if self.artist else self.title


def label(painting_id: str) -> Label:
    """From WikiArt's `Style/first-last_some-title` and the synthetic gallery's names. Other ids stay as they are."""
    if found := re.fullmatch(r"Synthetic_\w+/(\w+)-(\w+)_([a-z]+)-\d+", painting_id):
        return Label(f"{found[1].capitalize()} {found[2]} with {found[3].replace('storm', 'lightning')}")
    if found := re.fullmatch(r"[A-Z]\w+/([^_/]+)_([^/]+)", ungarbled(painting_id)):
        return Label(re.sub(r"(?<=\w) (1\d{3}|20\d\d)$", r", \1", _capitalized(found[2])), _capitalized(found[1]))
    return Label(painting_id)


def _capitalized(slug: str) -> str:
    first, *others = slug.split("-")
    return " ".join([first.capitalize(), *(word if word in _SMALL_WORDS else word.capitalize() for word in others)])


def file_url(path: str | Path) -> str:
    """Relative to the page."""
    return f"gradio_api/file={quote(Path(path).absolute().as_posix())}"


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, auto_reload=False
)
_templates.filters |= {"url": file_url, "label": label, "commas": "{:,}".format, "percent": "{:.0%}".format}
_templates.globals |= {"credits": credits, "PAPER": _PAPER, "OPPOSITE": OPPOSITE}


def render(template: str, macro: str, **context: Any) -> str:
    return str(getattr(_templates.get_template(f"{template}.html.jinja").make_module(context), macro)())


def asset(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8")
