"""A worker's stay in a study: arriving by a link or an account, consent, drafts, and the way back to the platform."""

import ipaddress
import json
import re
import secrets
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from itsdangerous import BadSignature, Signer

from artemis_hf.errors import InputError
from artemis_hf.studies.controls import read_controls
from artemis_hf.studies.database import insert
from artemis_hf.studies.quality import check_name, on_one_line
from artemis_hf.studies.study import Study, as_study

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
PLATFORMS = ("invitation", "prolific", "mturk")
MAX_ID = 80

_SITE = re.compile(r"https?://(\[[0-9a-f:]+\]|[a-z0-9.-]+)(:\d{1,5})?(/[\w.~-]+)*", re.ASCII | re.IGNORECASE)
_PROLIFIC_QUERY = "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"


@dataclass(frozen=True)
class Link:
    id: str
    platform: str
    invitee: str | None
    quota: int
    completion_code: str | None
    return_to: str | None
    expires: float | None
    revoked: bool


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


def create_link(
    study: Study | str | Path,
    platform: str,
    url: str,
    *,
    name: str | None = None,
    quota: int = 10,
    completion_code: str | None = None,
    days: float | None = None,
    return_to: str | None = None,
) -> str:
    """Make a signed link, by which people enter a study without an account.

    Args:
        study: A `Study`, or its folder.
        platform: `invitation` for one person, or `prolific` or `mturk` for anyone who comes from there.
        url: Where workers reach the server, such as `https://study.example.org`. A platform needs HTTPS, except on
            loopback.
        name: The person whom an invitation is for. A platform's link takes none.
        quota: How many answers each visit asks for, from 1 to 10,000.
        completion_code: A code to show at the end. Prolific needs the one that it gave for the study.
        days: After so many days the link lets nobody new in. By default it does not expire.
        return_to: The site to send workers back to in place of the platform's own, for a rehearsal.

    Returns:
        The address to hand out.
    """
    study = as_study(study)
    if platform not in PLATFORMS:
        raise InputError(f"Unknown platform {platform!r}. Choose one of: {', '.join(PLATFORMS)}.")
    if (platform == "invitation") != (name is not None):
        raise InputError("An invitation is for one name, and a platform's link is for none.")
    if not 1 <= quota <= 10_000 or not (days is None or 0 < days <= 10_000):
        raise InputError("A link asks for 1 to 10,000 answers, and lasts more than 0 and at most 10,000 days.")
    if platform == "prolific" and not completion_code:
        raise InputError("A Prolific link needs the study's completion code. Give it with --completion-code.")
    url = _check_site(url, secure=platform != "invitation")
    link = {
        "id": secrets.token_hex(6),
        "platform": platform,
        "invitee": None if name is None else check_id(name, "The name"),
        "quota": quota,
        "completion_code": completion_code and check_id(completion_code, "The completion code"),
        "return_to": return_to and _check_site(return_to, secure=True),
        "expires": days and time.time() + 86_400 * days,
    }
    with study.database.write() as database:
        insert(database, "links", **link)
        if name is not None:  # so that they can be blocked or erased before they come
            enrol(database, platform, on_one_line(name))
    token = _signer(study).sign(str(link["id"])).decode()
    return f"{url}/join/{token}{_PROLIFIC_QUERY if platform == 'prolific' else ''}"


def list_links(study: Study | str | Path) -> list[dict[str, Any]]:
    """List a study's links, the oldest first.

    Args:
        study: A `Study`, or its folder.

    Returns:
        For each link, its `id`, `platform`, `invitee`, `quota`, `completion_code` and `return_to`, when it `expires` in
            Unix time, whether it is `revoked`, and the number of `visits` that came by it.
    """
    query = """
    SELECT links.*, coalesce(visits, 0) AS visits
    FROM links LEFT JOIN (SELECT link, count(*) AS visits FROM visits GROUP BY link) ON link = id ORDER BY links.rowid
    """
    with as_study(study).database.read() as database:
        return [dict(row) for row in database.execute(query)]


def revoke_link(study: Study | str | Path, link: str) -> None:
    """Let nobody new in by a link. Those who have begun can finish.

    Args:
        study: A `Study`, or its folder.
        link: The link's address or id.
    """
    study, id_ = as_study(study), link.partition("?")[0].rpartition("/")[2].partition(".")[0]
    with study.database.write() as database:
        if not database.execute("UPDATE links SET revoked = 1 WHERE id = ?", [id_]).rowcount:
            raise InputError(f"{study.folder} has no link {link!r}. `artemis-hf collect links` lists them.")


def has_links(study: Study) -> bool:
    with study.database.read() as database:
        return database.execute("SELECT 1 FROM links").fetchone() is not None


def open_link(study: Study, token: str) -> Link:
    try:
        id_ = _signer(study).unsign(token).decode()
    except BadSignature:
        id_ = None
    with study.database.read() as database:
        if (link := find_link(database, id_)) is None:
            raise InputError("This link is not valid. Please check that you have copied all of it.")
    return link


def find_link(database: sqlite3.Connection, id_: str | None) -> Link | None:
    row = database.execute("SELECT * FROM links WHERE id = ?", [id_]).fetchone()
    return Link(**row) if row else None


def check_id(text: str, what: str) -> str:
    if len(text) > MAX_ID or not (text := on_one_line(text)):
        raise InputError(f"{what} is missing, or is over {MAX_ID} characters long.")
    return text


def worker_name(platform: str, platform_id: str) -> str:
    """Set apart by its platform, so that no id can stand for an account, or for a worker from elsewhere."""
    return check_name(f"{platform}:{check_name(platform_id)}")


def enrol(database: sqlite3.Connection, platform: str, platform_id: str) -> str:
    name = worker_name(platform, platform_id)
    database.execute("INSERT OR IGNORE INTO workers VALUES (?, ?, ?, 0)", [name, platform, platform_id])
    return name


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _check_site(url: str, secure: bool) -> str:
    if not _SITE.fullmatch(url := url.strip().rstrip("/")):
        raise InputError(f"{url!r} is not a site's address. Give one like https://study.example.org.")
    parts = urlsplit(url)
    if secure and parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise InputError(f"{url} is not HTTPS, which a platform's workers need. Put the server behind an HTTPS proxy.")
    return url


def _signer(study: Study) -> Signer:
    return Signer(read_controls(study).secret, salt="link")
