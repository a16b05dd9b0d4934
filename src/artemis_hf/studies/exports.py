"""A study's answers as CSV, in the format of the ArtEmis file of its kind, and what each worker has earned."""

import json
import logging
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from decimal import ROUND_UP, Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from artemis_hf.data.tables import write_csv
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_file, check_writable
from artemis_hf.studies.database import private_file
from artemis_hf.studies.review import Selection, read_answers
from artemis_hf.studies.study import Study, as_study
from artemis_hf.studies.workers import list_workers

logger = logging.getLogger(__name__)

PROLIFIC_LISTS = {"approve": "prolific-approve.txt", "bonuses": "prolific-bonuses.txt"}

_FILE_NAMES = {"label": "annotations.csv", "contrast": "Contrastive.csv", "compare": "preferences.csv"}
_COLUMNS = {
    "label": ["art_style", "painting", "emotion", "utterance", "repetition"],
    "contrast": ["emotion", "utterance", "art_style", "painting", "anchor_art_style", "anchor_painting", "repetition"],
    "compare": ["art_style", "painting", "emotion", "preferred", "preferred_caption", "other_caption", "shown_first"],
}
_AUDIT = ["annotator", "submitted", "status", "reviewer"]
_QUALITY = ["seconds", "attention_check", "flags"]
_PAY = ["worker", "platform", "platform_id", "approved", "pay", "pending", "rejected", "blocked", "submissions"]
_SUBMISSIONS = """
SELECT batch, submission, platform_id, max(ended) NOT NULL OR count(*) >= max(quota) AS finished,
    sum(status = 'approved') AS approved, sum(status = 'pending') AS pending
FROM visits JOIN links ON links.id = link JOIN workers ON name = worker JOIN answers ON visit = key
WHERE links.platform = 'prolific' GROUP BY batch, worker, submission ORDER BY min(started)
"""


def export_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    unreviewed: bool = False,
    spreadsheet: bool = False,
    overwrite: bool = False,
) -> int:
    """Write a study's approved answers as CSV, without workers' names or attention checks, and return how many.

    Args:
        study: A `Study`, or its folder.
        out: The file to write, whose name ends in `.csv`.
        unreviewed: Take the answers that await review too.
        spreadsheet: Write a file for people to read instead. It has every answer with who gave and reviewed it.
        overwrite: Replace `out` if it exists.
    """
    study, out = as_study(study), _check_out(Path(out), overwrite)
    with study.database.read() as database:
        rows = [_row(answer, study) for answer in read_answers(database, Selection(status="").ids(database))]
    data = [row for row in rows if row["painting"] and not row["expected"]]
    usable = [row for row in data if row["status"] == "approved" or (unreviewed and row["status"] == "pending")]
    repetitions = Counter((row["art_style"], row["painting"]) for row in usable)
    for row in usable:
        row["repetition"] = repetitions[row["art_style"], row["painting"]]
    if not (chosen := rows if spreadsheet else usable):
        waiting = sum(row["status"] == "pending" for row in data)
        advice = f"Review the {waiting:,} pending ones, or add --unreviewed." if waiting else "Collect some first."
        raise InputError(f"{study.folder} has no approved answers. {advice}")

    header = list(_COLUMNS[study.settings.kind])
    if spreadsheet:  # answers of format 1 were neither timed nor flagged
        header += _AUDIT + _QUALITY if any(row["seconds"] is not None for row in rows) else _AUDIT
    if spreadsheet and any(row["consent"] for row in rows):
        header.append("consent")
    cells = [[row.get(name) for name in header] for row in chosen]
    if spreadsheet:
        with private_file(out) as draft:
            write_csv(draft, header, cells)
    else:  # with no byte-order mark, as ArtEmis's files are
        with atomic_file(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, header, cells)
    return len(cells)


def export_pay(
    study: Study | str | Path,
    out: str | Path,
    per_answer: Decimal | float | str,
    *,
    reward: Decimal | float | str | None = None,
    prolific_study: str | None = None,
    overwrite: bool = False,
) -> Decimal:
    """Write a CSV file of each worker's approved answers and pay, and return the total, rewards included.

    Args:
        study: A `Study`, or its folder.
        out: The file to write, whose name ends in `.csv`.
        per_answer: The pay for one approved answer, in any currency. A worker's total is rounded up to a hundredth.
        reward: What Prolific pays for a submission. Its lists of approvals and bonuses are then written beside `out`.
        prolific_study: The id of the study on Prolific that those lists are for, if workers came from several.
        overwrite: Replace files that exist.
    """
    study, out, rate = as_study(study), _check_out(Path(out), overwrite), _amount(per_answer, "an answer")
    workers = [row for row in list_workers(study) if row["approved"] or row["pending"] or row["rejected"]]
    if not workers:
        raise InputError(f"{study.folder} has no answers to pay for. Collect some first.")
    if reward is not None:
        paths = [_check_out(out.with_name(name), overwrite, ".txt") for name in PROLIFIC_LISTS.values()]
        lists = _prolific_lists(study, rate, _amount(reward, "a submission"), prolific_study)
        for path, lines in zip(paths, lists, strict=True):
            with private_file(path) as draft:
                draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    for row in workers:
        row["pay"] = _in_cents(rate * row["approved"])
        row |= {"worker": row["name"], "submissions": " ".join(row["submissions"])}
    with private_file(out) as draft:
        write_csv(draft, _PAY, ([row[name] for name in _PAY] for row in workers))
    return sum((row["pay"] for row in workers), Decimal())


def prolific_studies(study: Study | Path) -> list[str]:
    """The ids of the studies on Prolific from which answers have come."""
    with as_study(study).database.read() as database:
        return list(dict.fromkeys(row["batch"] for row in database.execute(_SUBMISSIONS)))


def _prolific_lists(study: Study, rate: Decimal, reward: Decimal, batch: str | None) -> tuple[list[str], list[str]]:
    if not (batches := prolific_studies(study)):
        raise InputError(f"{study.folder} has no answers from Prolific. Leave out --reward.")
    if batch not in batches and (batch is not None or len(batches) > 1):
        raise InputError(f"Prolific takes the lists of one study. Give --prolific-study one of: {', '.join(batches)}.")
    with study.database.read() as database:
        rows = [row for row in database.execute(_SUBMISSIONS) if batch in (None, row["batch"])]
    # A list made now and another after the review would pay some bonuses twice.
    if pending := sum(row["pending"] for row in rows):
        raise InputError(f"Answers from Prolific that are still unreviewed: {pending:,}. Review them, then pay.")
    approve, left = [], []
    bonuses: dict[str, Decimal] = {}
    for row in rows:
        worker, ids = row["platform_id"], row["platform_id"] + row["submission"]
        if not (row["finished"] and row["approved"] and ids.isascii() and ids.isalnum()):
            left.append(row["submission"])
            continue
        approve.append(row["submission"])
        if (bonus := _in_cents(rate * row["approved"] - reward)) > 0:
            bonuses[worker] = bonuses.get(worker, 0) + bonus
    if left:
        logger.warning(f"For you to decide, as unfinished, wholly rejected or not Prolific's: {', '.join(left)}.")
    return approve, [f"{worker},{bonus}" for worker, bonus in bonuses.items()]


def _amount(given: Decimal | float | str, what: str) -> Decimal:
    with suppress(InvalidOperation):
        if 0 <= (amount := Decimal(str(given))) <= 1_000_000:
            return amount
    raise InputError(f"{given!r} is not the pay for {what}. Give a number like 0.15.")


def _in_cents(amount: Decimal) -> Decimal:
    return amount.quantize(Decimal("0.01"), ROUND_UP)


def file_name(study: Study, spreadsheet: bool) -> str:
    return "answers.csv" if spreadsheet else _FILE_NAMES[study.settings.kind]


def _check_out(out: Path, overwrite: bool, suffix: str = ".csv") -> Path:
    if out.suffix.lower() != suffix:
        raise InputError(f"{out} is not a CSV file's name. End it in .csv.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    check_writable(out)
    return out


def _row(answer: dict[str, Any], study: Study) -> dict[str, Any]:
    row = answer | {
        "utterance": answer["explanation"],
        "anchor_art_style": answer["shown_style"],
        "anchor_painting": answer["shown_painting"],
        "submitted": datetime.fromtimestamp(answer["submitted"], UTC).isoformat(timespec="seconds"),
        "seconds": answer["seconds"] and round(answer["seconds"], 1),
        "attention_check": bool(answer["expected"]),
        "flags": "; ".join(f"{kind}: {detail}" for kind, detail in answer["flags"].items()),
    }
    if (winner := answer["speaker"]) is None:
        return row
    content = json.loads(answer["content"])
    speakers = ("answer", "decoy") if answer["expected"] else study.settings.speakers
    return row | {
        "art_style": answer["shown_style"],
        "painting": answer["shown_painting"],
        "emotion": content["emotion"],
        "preferred": speakers[winner],
        "preferred_caption": content["captions"][winner],
        "other_caption": content["captions"][1 - winner],
        "shown_first": speakers[answer["swapped"]],
    }
