"""A study's answers as CSV, in the format of the ArtEmis file of its kind."""

import csv
import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from artemis_hf.data.tables import write_spreadsheet
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_file
from artemis_hf.studies.database import transaction
from artemis_hf.studies.study import ANSWERS, Study

_FILE_NAMES = {"label": "annotations.csv", "contrast": "Contrastive.csv", "compare": "preferences.csv"}
_COLUMNS = {
    "label": ["art_style", "painting", "emotion", "utterance", "repetition"],
    "contrast": ["emotion", "utterance", "art_style", "painting", "anchor_art_style", "anchor_painting", "repetition"],
    "compare": ["art_style", "painting", "emotion", "preferred", "preferred_caption", "other_caption", "shown_first"],
}
_AUDIT = ["annotator", "submitted", "status", "reviewer"]


def export_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    unreviewed: bool = False,
    spreadsheet: bool = False,
    overwrite: bool = False,
) -> int:
    """Write the approved answers, and with `unreviewed` the pending ones too, and return how many.

    `spreadsheet` is for reading, not for `prepare`: it has every answer with who gave and reviewed it, and a cell
    that starts like a formula gets an apostrophe.
    """
    study, out = study if isinstance(study, Study) else Study(study), Path(out)
    if out.suffix.lower() != ".csv":
        raise InputError(f"{out} is not a CSV file's name. End it in .csv.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    with transaction(study.folder, write=False) as database:
        answers = database.execute(f"{ANSWERS} ORDER BY answers.id").fetchall()
    rows = [_row(dict(answer), study) for answer in answers]
    usable = [row for row in rows if row["painting"] and row["status"] in ("approved", *["pending"] * unreviewed)]
    repetitions = Counter((row["art_style"], row["painting"]) for row in usable)
    for row in usable:
        row["repetition"] = repetitions[row["art_style"], row["painting"]]
    if not (chosen := rows if spreadsheet else usable):
        waiting = sum(row["status"] == "pending" and bool(row["painting"]) for row in rows)
        advice = f"Review the {waiting:,} pending ones, or add --unreviewed." if waiting else "Collect some first."
        raise InputError(f"{study.folder} has no approved answers. {advice}")

    header = _COLUMNS[study.settings.kind] + _AUDIT * spreadsheet
    cells = [[row.get(name) for name in header] for row in chosen]
    with atomic_file(out) as draft:
        if spreadsheet:
            write_spreadsheet(draft, header, cells)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([header, *cells])
    return len(cells)


def file_name(study: Study, spreadsheet: bool) -> str:
    return "answers.csv" if spreadsheet else _FILE_NAMES[study.settings.kind]


def _row(answer: dict[str, Any], study: Study) -> dict[str, Any]:
    row = answer | {
        "utterance": answer["explanation"],
        "anchor_art_style": answer["shown_style"],
        "anchor_painting": answer["shown_painting"],
        "submitted": datetime.fromtimestamp(answer["submitted"], UTC).isoformat(timespec="seconds"),
    }
    if (winner := answer["speaker"]) is None:
        return row
    content, speakers = json.loads(answer["content"]), study.settings.speakers
    return row | {
        "art_style": answer["shown_style"],
        "painting": answer["shown_painting"],
        "emotion": content["emotion"],
        "preferred": speakers[winner],
        "preferred_caption": content["captions"][winner],
        "other_caption": content["captions"][1 - winner],
        "shown_first": speakers[answer["swapped"]],
    }
