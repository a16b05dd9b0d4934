"""An evaluation's tables for a paper: LaTeX and Markdown to read, and CSV with every digit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from artemis_hf.data.tables import write_spreadsheet
from artemis_hf.reports.columns import JUDGED, LABELS, NOT_COUNTED, OVERLAP, format_score, present, score_lines

FILES = (
    *(f"{name}.{kind}" for name in ("overlap", "judges", "intervals", "per-emotion") for kind in ("tex", "md")),
    *(f"{name}.csv" for name in ("scores", "intervals", "per-emotion")),
)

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


def write_tables(folder: Path, summary: Mapping[str, Any], by_emotion: str | None) -> None:
    """`by_emotion` is the score that the per-emotion table shows. Its CSV has them all."""
    rows = summary["models"] + summary["controls"]
    source = "the synthetic gallery" if summary["synthetic"] else summary["dataset"]
    where = f"{summary['paintings']:,} {summary['split']} paintings of {source}, protocol {summary['protocol']}."
    keys = present(LABELS, rows)
    remarks = [f"† {NOT_COUNTED}"] if any(row["not_counted"] for row in rows) else []

    spread = ["± is the standard deviation over seeds."] if summary["seeds"] else []
    for name, title, group, said in (
        ("overlap", "Word overlap", OVERLAP, []),
        ("judges", "Judges' scores", JUDGED, remarks),
    ):
        if shown := present(group, rows):
            lines = score_lines(summary, shown, merge_seeds=True)
            write_table(
                folder / name,
                " ".join([f"{title} on {where}", *spread, *said]),
                lines,
                len(lines) - len(summary["controls"]),
            )
    figures = [[row["name"], *map(row["scores"].get, keys), " ".join(row["not_counted"])] for row in rows]
    for group in summary["seeds"]:
        figures += [
            [f"{group['name']} ({kind})", *map(group[kind].get, keys), " ".join(group["not_counted"])]
            for kind in ("mean", "spread")
        ]
    write_csv(folder / "scores.csv", [["name", *keys, "not_counted"], *figures], summary)

    bounded = [key for key in keys if any(key in row["intervals"] for row in rows)]
    lines = [["", *(row["name"] for row in rows)]]
    for key in bounded:
        cells = (_with_interval(key, row["scores"].get(key), row["intervals"].get(key)) for row in rows)
        marks = ("†" if key in row["not_counted"] else "" for row in rows)
        lines.append([LABELS[key], *map(str.__add__, cells, marks)])
    write_table(folder / "intervals", " ".join([f"Scores with 95% intervals on {where}", *remarks]), lines)
    figures = [[row["name"], key, row["scores"][key], *pair] for row in rows for key, pair in row["intervals"].items()]
    write_csv(folder / "intervals.csv", [["name", "metric", "score", "low", "high"], *figures], summary)

    if by_emotion is not None:
        _write_per_emotion(folder, summary, by_emotion, where)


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


def write_csv(path: Path, lines: Iterable[Sequence[Any]], summary: Mapping[str, Any]) -> None:
    """The first line is the header. A last column names the data."""
    source = "synthetic gallery" if summary["synthetic"] else summary["dataset"]
    header, *rows = lines
    write_spreadsheet(path, [*header, "dataset"], ([*row, source] for row in rows))


def _write_per_emotion(folder: Path, summary: Mapping[str, Any], key: str, where: str) -> None:
    rows = [row for row in summary["models"] + summary["controls"] if row["per_emotion"]]
    lines = [["", *(row["name"] for row in rows)]]
    for name in [*summary["items_by_emotion"], None]:
        lines.append(
            [name or "mean", *(_with_interval(key, *_of_emotion(row["per_emotion"][key], name)) for row in rows)]
        )
    title = f"{LABELS[key]} by emotion, with 95% intervals, on {where}"
    write_table(folder / "per-emotion", title, lines, rule=len(lines) - 1)
    figures = [
        [row["name"], metric, name, scores["emotions"][name], *pair]
        for row in rows
        for metric, scores in row["per_emotion"].items()
        for name, pair in scores["intervals"].items()
    ]
    write_csv(folder / "per-emotion.csv", [["name", "metric", "emotion", "score", "low", "high"], *figures], summary)


def _of_emotion(scores: Mapping[str, Any], name: str | None) -> tuple[Any, Any]:
    return (
        (scores["emotions"][name], scores["intervals"].get(name)) if name else (scores["mean"], scores["mean_interval"])
    )


def _with_interval(key: str, score: float | None, interval: Sequence[float] | None) -> str:
    bounds = f" ({' to '.join(format_score(key, bound) for bound in interval)})" if interval else ""
    return format_score(key, score) + bounds


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))
