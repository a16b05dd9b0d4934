"""The people of a study: what each has done, and blocking or erasing one."""

import json
import sqlite3
import statistics
from pathlib import Path
from typing import Any

from artemis_hf.errors import InputError
from artemis_hf.studies.quality import check_name
from artemis_hf.studies.study import Study, as_study
from artemis_hf.studies.visits import worker_name

_WORKERS = """
SELECT workers.*,
    count(*) FILTER (WHERE status = 'pending') AS pending,
    count(*) FILTER (WHERE status = 'approved') AS approved,
    count(*) FILTER (WHERE status = 'rejected') AS rejected,
    count(*) FILTER (WHERE EXISTS (SELECT 1 FROM flags WHERE answer = answers.id)) AS flagged,
    count(*) FILTER (WHERE task IN (SELECT id FROM tasks WHERE expected IS NOT NULL)) AS checks,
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
_ERASE = (
    """UPDATE tasks SET answered = answered - 1 WHERE id IN (
        SELECT task FROM leases JOIN answers USING (token) WHERE annotator = :name AND status != 'rejected'
    )""",
    f"DELETE FROM flags WHERE answer IN ({_THEIR_ANSWERS})",
    f"DELETE FROM reviews WHERE answer IN ({_THEIR_ANSWERS})",
    f"DELETE FROM answers WHERE token IN ({_THEIR_TOKENS})",
    f"DELETE FROM drafts WHERE token IN ({_THEIR_TOKENS})",
    "DELETE FROM leases WHERE annotator = :name",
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
    """Give a worker no more tasks, and take no more of their answers. Those they have given keep their status.

    Args:
        study: A `Study`, or its folder.
        worker: Their name in the study, or the id that their platform gives them.
        blocked: If false, let them in again.

    Returns:
        Their full name in the study.
    """
    study = as_study(study)
    with study.database.write() as database:
        name = _find(study, database, worker)
        database.execute("UPDATE workers SET blocked = ? WHERE name = ?", [blocked, name])
        if blocked:
            database.execute("UPDATE leases SET expires = 0 WHERE annotator = ? AND state = 'open'", [name])
    return name


def erase_worker(study: Study | str | Path, worker: str) -> int:
    """Remove a worker's ids, invitations, answers and drafts for good. Earlier exports and backups still hold them.

    Args:
        study: A `Study`, or its folder.
        worker: Their name in the study, or the id that their platform gives them.

    Returns:
        How many answers were removed.
    """
    study = as_study(study)
    with study.database.write() as database:
        given = {"name": _find(study, database, worker)}
        (count,) = database.execute(f"SELECT count(*) FROM ({_THEIR_ANSWERS})", given).fetchone()
        for statement in _ERASE:
            database.execute(statement, given)
        for id_, invitee in database.execute("SELECT id, invitee FROM links WHERE invitee IS NOT NULL").fetchall():
            if worker_name("invitation", invitee) == given["name"]:
                database.execute("DELETE FROM links WHERE id = ?", [id_])
    with study.database.connection() as database:  # deleted rows linger in free pages and in the log
        database.execute("VACUUM")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return count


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
