"""CSV files that are meant to be opened in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def write_spreadsheet(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """With the byte-order mark that a spreadsheet needs to read UTF-8, and no cell that it would run."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)  # or a semicolon could start a cell
        writer.writerow(header)
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
