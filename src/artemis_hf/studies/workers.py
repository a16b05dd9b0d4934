"""The people of a study: what each has done, and blocking or erasing one."""

import json
import re
import sqlite3
import statistics
from collections import Counter
from pathlib import Path
from typing import Any

from artemis_hf.data.tables import read_table, write_csv
from artemis_hf.errors import InputError
from artemis_hf.studies.database import private_file
from artemis_hf.studies.quality import check_name
from artemis_hf.studies.study import Study, as_study
from artemis_hf.studies.visits import worker_name

_WORKERS = """
SELECT workers.*,
    count(*) FILTER (WHERE status = 'pending') AS pending,
    count(*) FILTER (WHERE status = 'approved') AS approved,
    count(*) FILTER (WHERE status = 'rejected') AS rejected,
    count(*) FILTER (WHERE EXISTS (SELECT 1 FROM flags WHERE answer = answers.id)) AS flagged,
    count(*) FILTER (WHERE task IN (SELECT id FROM tasks WHERE expected IS NOT NULL AND NOT removed)) AS checks,
    count(*) FILTER (
        WHERE EXISTS (SELECT 1 FROM flags WHERE answer = answers.id AND kind = 'failed check')
    ) AS failed_checks,
    json_group_array(seconds) FILTER (WHERE seconds IS NOT NULL) AS median_seconds,
    (SELECT json_group_array(submission) FROM visits WHERE worker = name AND submission != '') AS submissions
FROM workers LEFT JOIN leases ON annotator = name AND state = 'answered' LEFT JOIN answers USING (token)
WHERE {condition} GROUP BY name ORDER BY name
"""
_THEIR_TOKENS = "SELECT token FROM leases WHERE annotator = :name"
_THEIR_ANSWERS = f"SELECT id FROM answers WHERE token IN ({_THEIR_TOKENS})"
_THEIR_TEXTS = f"SELECT explanation FROM answers WHERE token IN ({_THEIR_TOKENS})"
_THEIR_PROLIFIC_IDS = """
SELECT platform_id, submission FROM workers JOIN visits ON worker = name WHERE name = :name AND platform = 'prolific'
"""
_ERASE = (
    """UPDATE tasks SET answered = answered - 1 WHERE id IN (
        SELECT task FROM leases JOIN answers USING (token) WHERE annotator = :name AND status != 'rejected'
    )""",
    f"DELETE FROM flags WHERE answer IN ({_THEIR_ANSWERS})",
    f"DELETE FROM reviews WHERE answer IN ({_THEIR_ANSWERS})",
    f"DELETE FROM answers WHERE token IN ({_THEIR_TOKENS})",
    f"DELETE FROM drafts WHERE token IN ({_THEIR_TOKENS})",
    "DELETE FROM leases WHERE annotator = :name",
    "DELETE FROM logins WHERE name = :name",  # or an open tab would enrol them again
    "DELETE FROM consents WHERE visit IN (SELECT key FROM visits WHERE worker = :name)",
    "DELETE FROM visits WHERE worker = :name",
    "DELETE FROM workers WHERE name = :name",
    "UPDATE answers SET reviewer = 'erased' WHERE reviewer = :name",
    "UPDATE reviews SET reviewer = 'erased' WHERE reviewer = :name",
)


def list_workers(study: Study | str | Path, worker: str | None = None) -> list[dict[str, Any]]:
    """List a study's workers by name, with what each has done.

    Args:
        study: A `Study`, or its folder.
        worker: The full name of the one worker to list. By default all are listed.

    Returns:
        For each, their `name`, `platform` and `platform_id`, how many of their answers are `pending`, `approved`,
            `rejected` and `flagged`, their `checks` and `failed_checks`, their `median_seconds` for an answer, the ids
            of their `submissions` on the platform, and whether they are `blocked`.
    """
    query = _WORKERS.format(condition="1" if worker is None else "name = :name")
    with as_study(study).database.read() as database:
        rows = [dict(row) for row in database.execute(query, {"name": worker})]
    for row in rows:
        seconds = json.loads(row["median_seconds"])
        row["median_seconds"] = statistics.median(seconds) if seconds else None
        row["submissions"], row["blocked"] = json.loads(row["submissions"]), bool(row["blocked"])
    return rows


def block_worker(study: Study | str | Path, worker: str, *, blocked: bool = True) -> str:
    """Take no more answers from a worker, and return their full name. Those they have given keep their status.

    Args:
        study: A `Study`, or its folder.
        worker: Their name in the study, or the id that their platform gives them.
        blocked: If false, let them in again.
    """
    study = as_study(study)
    with study.database.write() as database:
        name = _find(study, database, worker)
        database.execute("UPDATE workers SET blocked = ? WHERE name = ?", [blocked, name])
        if blocked:
            database.execute("UPDATE leases SET expires = 0 WHERE annotator = ? AND state = 'open'", [name])
    return name


def erase_worker(study: Study | str | Path, worker: str) -> int:
    """Remove a worker for good, also from the exports in the study's folder, and return how many answers went.

    Args:
        study: A `Study`, or its folder.
        worker: Their name in the study, or the id that their platform gives them.
    """
    study = as_study(study)
    with study.database.write() as database:
        given = {"name": _find(study, database, worker)}
        texts = [row[0] for row in database.execute(_THEIR_TEXTS, given)]
        ids = {cell for row in database.execute(_THEIR_PROLIFIC_IDS, given) for cell in row}
        # The files go first, since the database is needed to find their rows.
        for path in study.folder.rglob("*.[cC][sS][vV]"):
            _erase_rows(path, given["name"], set(texts))
        for path in study.folder.rglob("prolific-*.txt"):
            lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
            with private_file(path) as draft:
                draft.write_text("".join(line for line in lines if line.strip().split(",")[0] not in ids), "utf-8")
        for statement in _ERASE:
            database.execute(statement, given)
        for id_, invitee in database.execute("SELECT id, invitee FROM links WHERE invitee IS NOT NULL").fetchall():
            if worker_name("invitation", invitee) == given["name"]:
                database.execute("DELETE FROM links WHERE id = ?", [id_])
    with study.database.connection() as database:  # deleted rows linger in free pages and in the log
        database.execute("VACUUM")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return len(texts)


def _erase_rows(path: Path, name: str, explanations: set[str]) -> None:
    """Take a worker out of an export. Its other rows stay, with any column that the researcher has added."""
    try:
        table = read_table(path)
    except InputError as error:
        text = path.read_bytes().replace(b"\0", b"").decode(errors="replace")  # without the zeros of UTF-16
        traces = "|".join(re.escape(trace) for trace in (name, *explanations) if trace)
        if re.search(rf"(?<!\w)(?:{traces})(?!\w)", text):
            raise InputError(f"{name} cannot be erased from {path}. Mend or delete it, and repeat. {error}") from error
        return
    rows, kept = table.to_pylist(), []
    gone: Counter[tuple[str, str]] = Counter()
    for row in rows:
        if name not in (row.get("worker"), row.get("annotator")) and row.get("utterance", "") not in explanations:
            kept.append(row | {"reviewer": "erased"} if row.get("reviewer") == name else row)
        elif row.get("repetition"):
            gone[row.get("art_style"), row.get("painting")] += 1
    if kept == rows:
        return
    for row in kept:
        if row.get("repetition", "").isdecimal():
            row["repetition"] = int(row["repetition"]) - gone[row.get("art_style"), row.get("painting")]
    encoding = "utf-8-sig" if path.read_bytes().startswith("\ufeff".encode()) else "utf-8"
    with private_file(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        write_csv(file, table.column_names, (row.values() for row in kept))


def _find(study: Study, database: sqlite3.Connection, worker: str) -> str:
    """By their name in the study, or by the platform's id alone."""
    name = check_name(worker)
    query = "SELECT name FROM workers WHERE name IN (:name, platform || ':' || :name)"
    found = [row[0] for row in database.execute(query, {"name": name})]
    if name in found:
        return name
    if len(found) != 1:
        cause = f"Several workers are {worker!r}: {', '.join(found)}" if found else f"There is no worker {worker!r}"
        raise InputError(f"{cause} in {study.folder}. Give a name that `artemis-hf collect workers` lists.")
    return found[0]
