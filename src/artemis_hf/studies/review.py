"""Finding answers to review, and storing verdicts with their history."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from artemis_hf.errors import InputError
from artemis_hf.studies.database import insert

STATUSES = ("pending", "approved", "rejected")

# Reviews are only ever added to an answer, so their number is its version.
_VERSION = "(SELECT count(*) FROM reviews WHERE answer = answers.id)"
_ANSWERS = f"""
SELECT answers.*, {_VERSION} AS version, annotator, swapped, content, task, expected,
    shown.art_style AS shown_style, shown.painting AS shown_painting, shown.file_name AS shown_file,
    picked.art_style, picked.painting, picked.file_name,
    (SELECT json_group_object(kind, detail) FROM flags WHERE answer = answers.id) AS flags,
    (SELECT json_group_array(json_object('status', status, 'reviewer', reviewer, 'reviewed', reviewed))
        FROM reviews WHERE answer = answers.id) AS history
FROM answers JOIN leases USING (token) JOIN tasks ON tasks.id = task
    JOIN images AS shown ON shown.id = tasks.image LEFT JOIN images AS picked ON picked.id = answers.image
WHERE answers.id IN (SELECT value FROM json_each(?))
"""
_FLAGGED = "EXISTS (SELECT 1 FROM flags WHERE answer = answers.id AND :flag IN (kind, 'any', 'none'))"


@dataclass(frozen=True)
class Selection:
    """Which answers. An empty field takes all, and `flag` is a kind of flag, `any` or `none`."""

    status: str = "pending"
    worker: str = ""
    flag: str = ""

    def ids(self, database: sqlite3.Connection) -> list[int]:
        """Pending answers oldest first, and others by their latest review."""
        conditions = {
            "status": "status = :status",
            "worker": "token IN (SELECT token FROM leases WHERE annotator = :worker)",
            "flag": f"NOT {_FLAGGED}" if self.flag == "none" else _FLAGGED,
        }
        where = " AND ".join(condition for name, condition in conditions.items() if getattr(self, name)) or "1"
        order = "reviewed DESC, id" if self.status else "id"
        rows = database.execute(f"SELECT id FROM answers WHERE {where} ORDER BY {order}", asdict(self))
        return [row[0] for row in rows]


def read_answers(database: sqlite3.Connection, ids: list[int]) -> list[dict[str, Any]]:
    rows = {row["id"]: dict(row) for row in database.execute(_ANSWERS, [json.dumps(ids)])}
    return [rows[id_] | {column: json.loads(rows[id_][column]) for column in ("flags", "history")} for id_ in ids]


def list_version(database: sqlite3.Connection, ids: list[int]) -> str:
    """Changes when an answer joins the list, leaves it or is reviewed."""
    query = f"SELECT group_concat(id || ':' || {_VERSION}) FROM answers WHERE id IN (SELECT value FROM json_each(?))"
    (versions,) = database.execute(query, [json.dumps(ids)]).fetchone()
    return hashlib.sha256(str(versions).encode()).hexdigest()[:24]


def count_judged(database: sqlite3.Connection, version: str, status: str) -> int:
    """How many answers have this status from a verdict on that very list. It is 0 if one was reviewed again since."""
    query = """
    SELECT count(*) * min(id = (SELECT max(id) FROM reviews AS later WHERE later.answer = reviews.answer))
    FROM reviews WHERE list_version = ? AND status = ?
    """
    return database.execute(query, [version, status]).fetchone()[0] or 0


def apply_verdicts(
    database: sqlite3.Connection,
    reviewer: str,
    verdicts: Mapping[int, str],
    seen: Mapping[int, int],
    of_list: str | None = None,
) -> list[int]:
    """See `Study.review`. A verdict that an answer has already, as after a double click, is not written again."""
    if unknown := set(verdicts.values()) - set(STATUSES):
        raise InputError(f"Unknown status {unknown.pop()!r}. Choose one of: {', '.join(STATUSES)}.")
    stale, now = [], time.time()
    query = f"SELECT status, task, {_VERSION} AS version FROM answers JOIN leases USING (token) WHERE id = ?"
    for id_, status in verdicts.items():
        before = database.execute(query, [id_]).fetchone()
        if before and before["status"] == status:
            continue
        if id_ in seen and (before is None or seen[id_] != before["version"]):
            stale.append(id_)
            continue
        if before is None:
            raise InputError(f"There is no answer {id_!r} in the study.")
        change = (before["status"] == "rejected") - (status == "rejected")
        database.execute("UPDATE tasks SET answered = answered + ? WHERE id = ?", [change, before["task"]])
        database.execute(
            "UPDATE answers SET status = ?, reviewer = ?, reviewed = ? WHERE id = ?", [status, reviewer, now, id_]
        )
        insert(database, "reviews", answer=id_, status=status, reviewer=reviewer, reviewed=now, list_version=of_list)
    return stale
