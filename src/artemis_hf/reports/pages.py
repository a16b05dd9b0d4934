"""HTML files that need nothing beside them."""

import base64
import io
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from artemis_hf.data.images import Picture, as_rgb


def render_page(package: str, template: str, **values: Any) -> str:
    """A template of `package`, which may include this package's."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__package__)])
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template(template).render(**values)


def thumbnail(image: Picture, side: int) -> str:
    small, content = as_rgb(image), io.BytesIO()
    small.thumbnail((side, side))
    small.save(content, "JPEG", quality=85)
    return embedded(content.getvalue(), "image/jpeg")


def embedded(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
