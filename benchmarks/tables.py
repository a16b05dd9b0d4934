"""Named Markdown tables: a benchmark prints them, and results.py puts them into the pages."""

import re
from collections.abc import Iterable, Sequence

_BLOCK = re.compile(r"<!-- table: (?P<name>[\w-]+) -->\n.*?<!-- end -->", re.DOTALL)


def print_table(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column names the rows, and the others hold figures."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    lines = ["| " + " | ".join(map(str, cells)) + " |" for cells in (header, rule, *rows)]
    print(f"<!-- table: {name} -->", "", *lines, "", "<!-- end -->", sep="\n", flush=True)


def find_tables(text: str) -> dict[str, str]:
    return {block["name"]: block[0] for block in _BLOCK.finditer(text)}


def replace_tables(page: str, tables: dict[str, str]) -> str:
    return _BLOCK.sub(lambda block: tables.get(block["name"], block[0]), page)


def with_interval(score: float, low: float, high: float) -> str:
    return f"{score:.3f} ({low:.3f} to {high:.3f})"
