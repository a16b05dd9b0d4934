"""A worker's stay in a study: arriving by a link or an account, consent, drafts, and the way back to the platform."""

import json
import secrets
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from artemis_hf.errors import InputError
from artemis_hf.studies.database import insert
from artemis_hf.studies.links import Link, check_id, enrol, find_link, worker_name
from artemis_hf.studies.study import Study

MTURK_SITES = ("https://www.mturk.com", "https://workersandbox.mturk.com")
PROLIFIC_SITE = "https://app.prolific.com"

# The parameters that name the worker, their submission, and the platform's study or HIT.
_PARAMETERS = {"prolific": ("PROLIFIC_PID", "SESSION_ID", "STUDY_ID"), "mturk": ("workerId", "assignmentId", "hitId")}
_VISIT = """
SELECT visits.*, blocked, (SELECT count(*) FROM answers WHERE visit = key) AS done,
    consent IS (SELECT coalesce(max(id), 0) FROM texts WHERE name = 'consent') AS agreed
FROM visits JOIN workers ON name = worker WHERE key = ?
"""
_KEEP_DRAFT = """
INSERT INTO drafts VALUES (?, ?, ?, ?)
ON CONFLICT (token, visit) DO UPDATE SET content = excluded.content, edited = excluded.edited
WHERE excluded.edited >= edited
"""


@dataclass(frozen=True)
class Arrival:
    """Who has followed a link."""

    platform_id: str
    submission: str = ""
    batch: str | None = None
    return_to: str | None = None


@dataclass(frozen=True)
class Visit:
    key: str
    """Secret: it is in the address of a linked worker's pages, since a platform's frame may get no cookies."""
    worker: str
    link: Link | None
    submission: str
    return_to: str | None
    done: int
    agreed: bool
    instructed: bool
    blocked: bool

    @property
    def finished(self) -> bool:
        return self.link is not None and self.done >= self.link.quota

    @property
    def return_address(self) -> str | None:
        """Where the worker's browser goes at the end. The server itself contacts no platform."""
        if self.link is None or self.return_to is None:
            return None
        if self.link.platform == "mturk":
            return f"{self.return_to}/mturk/externalSubmit"
        return f"{self.return_to}/submissions/complete?{urlencode({'cc': self.link.completion_code})}"


def is_preview(link: Link, query: Mapping[str, str]) -> bool:
    return link.platform == "mturk" and query.get("assignmentId") == "ASSIGNMENT_ID_NOT_AVAILABLE"


def read_arrival(link: Link, query: Mapping[str, str]) -> Arrival:
    if link.invitee is not None:
        return Arrival(link.invitee)
    names = _PARAMETERS[link.platform]
    worker, submission, batch = (check_id(query.get(name, ""), f"The link's {name}") for name in names)
    if any(query[name] == f"{{{{%{name}%}}}}" for name in names):
        raise InputError("The link has no id of yours in it. Please open it from the study's page on Prolific.")
    if link.platform == "prolific":
        return Arrival(worker, submission, batch, link.return_to or PROLIFIC_SITE)
    site = query.get("turkSubmitTo", "").rstrip("/")
    if site not in ((link.return_to,) if link.return_to else MTURK_SITES):
        raise InputError("The link's turkSubmitTo is not a known MTurk site. Please open the HIT from MTurk.")
    return Arrival(worker, submission, batch, site)


def returning_visit(study: Study, link: Link, arrival: Arrival) -> str | None:
    """The key of the visit that this very submission began."""
    with study.database.read() as database:
        return _key(database, worker_name(link.platform, arrival.platform_id), link.id, arrival.submission)


def begin_visit(study: Study, link: Link, arrival: Arrival) -> str:
    if link.revoked or (link.expires is not None and link.expires < time.time()):
        raise InputError("This link is closed, and lets nobody new in.")
    with study.database.write() as database:
        return _begin(database, enrol(database, link.platform, arrival.platform_id), link.id, arrival)


def account_visit(study: Study, name: str) -> str:
    with study.database.read() as database:
        if key := _key(database, name, None, ""):
            return key
    with study.database.write() as database:
        database.execute("INSERT OR IGNORE INTO workers (name) VALUES (?)", [name])
        return _begin(database, name, None, Arrival(name))


def find_visit(study: Study, key: str) -> Visit | None:
    with study.database.read() as database:
        if (row := database.execute(_VISIT, [key]).fetchone()) is None:
            return None
        link = find_link(database, row["link"])
    states = {column: bool(row[column]) for column in ("agreed", "instructed", "blocked")}
    return Visit(key, row["worker"], link, row["submission"], row["return_to"], row["done"], **states)


def record_consent(study: Study, visit: Visit, version: int) -> None:
    """To the `version` of the text that the worker saw. It counts only while that is the latest."""
    with study.database.write() as database:
        database.execute(
            "UPDATE visits SET consent = ?, consented = ? WHERE key = ?", [version, time.time(), visit.key]
        )


def record_instructed(study: Study, visit: Visit) -> None:
    with study.database.write() as database:
        database.execute("UPDATE visits SET instructed = 1 WHERE key = ?", [visit.key])


def save_draft(study: Study, visit: Visit, token: str, draft: Mapping[str, Any]) -> bool:
    """Keep an unfinished answer, unless a later `edited` one is kept, and renew its lease if that is still open."""
    renew = "UPDATE leases SET expires = ? WHERE token = ? AND annotator = ? AND state = 'open'"
    with study.database.write(durable=False) as database:
        if not database.execute(renew, [time.time() + 60 * study.lease_minutes, token, visit.worker]).rowcount:
            return False
        database.execute(_KEEP_DRAFT, [token, visit.key, json.dumps(draft), draft["edited"]])
    return True


def read_draft(study: Study, visit: Visit, token: str) -> dict[str, Any]:
    with study.database.read() as database:
        row = database.execute(
            "SELECT content FROM drafts WHERE token = ? AND visit = ?", [token, visit.key]
        ).fetchone()
    return json.loads(row[0]) if row else {}


def has_answered(study: Study, visit: Visit, token: str) -> bool:
    query = "SELECT 1 FROM leases WHERE token = ? AND annotator = ? AND state = 'answered'"
    with study.database.read() as database:
        return database.execute(query, [token, visit.worker]).fetchone() is not None


def _key(database: sqlite3.Connection, name: str, link: str | None, submission: str) -> str | None:
    query = "SELECT key FROM visits WHERE worker = ? AND link IS ? AND submission = ?"
    row = database.execute(query, [name, link, submission]).fetchone()
    return row[0] if row else None


def _begin(database: sqlite3.Connection, name: str, link: str | None, arrival: Arrival) -> str:
    if key := _key(database, name, link, arrival.submission):  # another tab came first
        return key
    key = secrets.token_hex(16)
    origin = {"submission": arrival.submission, "batch": arrival.batch, "return_to": arrival.return_to}
    insert(database, "visits", key=key, worker=name, link=link, started=time.time(), **origin)
    return key
