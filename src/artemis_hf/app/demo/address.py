"""The page's address, which holds all that a visitor sees: a reload, Back and a shared link show the same."""

from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import parse_qs, urlencode


@dataclass(frozen=True)
class Address:
    """The fields of the query string. Without a `room`, it shows a `painting`, an `upload`, or the opening picture."""

    room: str = ""
    painting: str = ""
    upload: str = ""
    feels: str = ""
    """The sentiment that the picture is taken to have, if the visitor has chosen one."""
    search: str = ""
    title: str = ""
    emotion: str = ""
    style: str = ""
    page: int = 1
    model: tuple[str, ...] = ()

    @classmethod
    def parse(cls, query: str) -> "Address":
        """Fields of others, such as Gradio's `__theme`, are ignored."""
        given = parse_qs(query.removeprefix("?"))
        texts: dict[str, Any] = {
            name: given[name][0] for name, default in asdict(cls()).items() if default == "" and name in given
        }
        page = given.get("page", [""])[0][:9]
        return cls(**texts, page=int(page) if page.isdecimal() else 1, model=tuple(given.get("model", ())))

    def __str__(self) -> str:
        defaults = asdict(Address())
        return "?" + urlencode({name: value for name, value in asdict(self).items() if value != defaults[name]}, True)

    def but(self, **changes: Any) -> "Address":
        return replace(self, **changes)

    def to(self, **place: Any) -> "Address":
        """Another place, with the same choice of models."""
        return Address(model=self.model, **place)
