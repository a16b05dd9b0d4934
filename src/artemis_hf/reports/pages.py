"""HTML pages that need nothing beside them, and tables for a paper: LaTeX, Markdown, and CSV with every digit."""

import base64
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from artemis_hf.data.images import Picture, as_rgb
from artemis_hf.data.tables import write_csv

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be read as options of the line break before it
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
}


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


def write_table(stem: Path, title: str, lines: Sequence[Sequence[str]], rule: int | None = None) -> None:
    """`STEM.tex`, for booktabs, and `STEM.md`. The first line is the header, and a rule stands above line `rule`."""
    columns = len(lines[0]) - 1
    latex = [r"\begin{table}", r"\centering", rf"\caption{{{_latex(title)}}}", r"\small"]
    latex += [rf"\begin{{tabular}}{{l*{{{columns}}}{{r}}}}", r"\toprule"]
    for number, line in enumerate(lines):
        latex += [r"\midrule"] if number in (1, rule) else []
        latex.append(" & ".join(map(_latex, line)) + r" \\")
    latex += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    stem.with_suffix(".tex").write_text("\n".join(latex) + "\n", encoding="utf-8")

    header, *body = (f"| {' | '.join(map(_markdown, line))} |" for line in lines)
    markdown = [header, "|---|" + "--:|" * columns, *body, "", _markdown(title)]
    stem.with_suffix(".md").write_text("\n".join(markdown) + "\n", encoding="utf-8")


def write_scores(path: Path, lines: Iterable[Sequence[Any]], summary: Mapping[str, Any]) -> None:
    """The first line is the header. A last column names the data."""
    source = "synthetic gallery" if summary["synthetic"] else summary["dataset"]
    header, *rows = lines
    write_csv(path, [*header, "dataset"], ([*row, source] for row in rows))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))
