"""The paper's tables as text, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from artemis_hf.evaluation.columns import LABELS, format_score

TITLES = {
    "table_2": "Table 2: speakers trained and tested on Combined",
    "lead": "SAT's lead over the nearest neighbour",
    "table_3_per_caption": "Table 3, per caption: SAT by its training set, on C40",
    "table_3_per_emotion": "Table 3, per emotion",
    "table_1": "Table 1: parts of speech in a caption",
    "balance": "Sentiment and entropy",
}
_SOURCES = {"authors": "authors' protocol", "paper-m2": "paper-m2 for both", "default": "default protocol"}
_OWN_LABELS = {"entropy": "Entropy, K = 20", "goemotions_entropy": "GoEmotions entropy"}


def table_text(table: str, rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A header, and then each row's name, source and figures."""
    keys = list(dict.fromkeys(key for row in rows for key in row["cells"]))
    header = ["", "", *((LABELS | _OWN_LABELS).get(key, key.capitalize()) for key in keys)]
    lines = (
        [
            row["name"] + " (control)" * row["control"],
            _SOURCES.get(row["source"], row["source"]),
            *(_cell(table, key, row["cells"].get(key)) for key in keys),
        ]
        for row in rows
    )
    return [header, *lines]


def _cell(table: str, key: str, cell: Mapping[str, Any] | None) -> str:
    if cell is None:
        return ""
    form = ".1f" if table == "table_1" else ".0%" if table == "lead" or key in ("positive", "negative") else None
    figures = (value for value in (cell["mean"], cell["spread"]) if value is not None)
    return " ± ".join(format(value, form) if form else format_score(key, value) for value in figures)
