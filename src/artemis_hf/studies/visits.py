"""Signed links, and a worker's stay in a study: arriving, consent, drafts, and the way back to the platform."""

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
from urllib.parse import parse_qsl, quote, urlsplit

from itsdangerous import BadSignature, Signer

from artemis_hf.errors import InputError
from artemis_hf.studies.controls import read_controls
from artemis_hf.studies.database import insert
from artemis_hf.studies.quality import check_name, on_one_line
from artemis_hf.studies.study import DECLINED, HAS_ROOM, Study, as_study, choose_task, latest_consent

PROLIFIC_SITE = "https://app.prolific.com"
MAX_ID = 80

_SITE = r"https?://(\[[0-9a-f:]+\]|[a-z0-9.-]+)(:\d{1,5})?(/[\w.~-]+)*"
_PAGE = _SITE + r"([/?#][!-~]*)?"
_PROLIFIC_QUERY = "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"
# What stands in a link until the platform puts an id there.
_PLACEHOLDER = re.compile(r"\$?\{.*\}|%.*%|\[.*\]")
_SKIPPED_AND_NEEDED = f"""
SELECT 1 FROM leases JOIN tasks ON tasks.id = task
WHERE annotator = :name AND state = 'skipped' AND expected IS NULL AND {HAS_ROOM}
"""
_VISIT = """
SELECT visits.*, blocked, platform_id, (SELECT count(*) FROM answers WHERE visit = key) AS done,
    (SELECT text FROM consents WHERE visit = key ORDER BY id DESC)
        IS (SELECT coalesce(max(id), 0) FROM texts WHERE name = 'consent') AS agreed
FROM visits JOIN workers ON name = worker WHERE key = ?
"""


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
    id_parameter: str | None

    def return_address(self, platform_id: str) -> str | None:
        """Where the worker's browser goes at the end. The server itself contacts no platform."""
        if self.platform == "prolific":
            return f"{self.return_to or PROLIFIC_SITE}/submissions/complete?cc={quote(self.completion_code or '', '')}"
        if self.return_to and self.platform != "mturk":
            return self.return_to.replace("{id}", quote(platform_id, ""))
        return None


@dataclass(frozen=True)
class Arrival:
    """Who has followed a link. Only Prolific names a `submission`, and the `batch`, which is its own study."""

    platform_id: str
    submission: str = ""
    batch: str | None = None


@dataclass(frozen=True)
class Visit:
    key: str
    """Secret: it is in the address of a linked worker's pages, which so need no cookies."""
    worker: str
    link: Link | None
    return_address: str | None
    done: int
    agreed: bool
    instructed: bool
    blocked: bool
    ended: bool

    @property
    def finished(self) -> bool:
        return self.link is not None and (self.ended or self.done >= self.link.quota)


def read_arrival(link: Link, query: Mapping[str, str]) -> Arrival:
    if link.invitee is not None:
        return Arrival(link.invitee)
    if link.id_parameter is None:
        raise InputError("This link is closed, since its platform is no longer supported.")
    names = [link.id_parameter, *(["SESSION_ID", "STUDY_ID"] if link.platform == "prolific" else [])]
    ids = [_check_id(query.get(name, ""), f"The link's {name}") for name in names]
    if any(map(_PLACEHOLDER.fullmatch, ids)):
        raise InputError("The link has no id of yours in it. Please open it from the study's page on your platform.")
    return Arrival(*ids)


def returning_visit(study: Study, link: Link, arrival: Arrival) -> str | None:
    """The key of the visit that this very submission began."""
    with study.database.read() as database:
        return _key(database, worker_name(link.platform, arrival.platform_id), link.id, arrival.submission)


def begin_visit(study: Study, link: Link, arrival: Arrival) -> str:
    if link.revoked or (link.expires is not None and link.expires < time.time()):
        raise InputError("This link is closed, and lets nobody new in.")
    with study.database.write() as database:
        return _begin(database, _enrol(database, link.platform, arrival.platform_id), link.id, arrival)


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
        link = _find_link(database, row["link"])
    states = {column: bool(row[column]) for column in ("agreed", "instructed", "blocked", "ended")}
    address = link.return_address(row["platform_id"]) if link else None
    return Visit(key, row["worker"], link, address, row["done"], **states)


def record_consent(study: Study, visit: Visit, version: int | None) -> None:
    """To a `version` of the text, which counts while it is the latest. `None` refuses, and discards any draft."""
    with study.database.write() as database:
        insert(database, "consents", visit=visit.key, text=version, given=time.time())
        if version is None:
            database.execute("DELETE FROM drafts WHERE visit = ?", [visit.key])
            database.execute("UPDATE leases SET expires = 0 WHERE annotator = ? AND state = 'open'", [visit.worker])


def record_instructed(study: Study, visit: Visit) -> None:
    with study.database.write() as database:
        database.execute("UPDATE visits SET instructed = 1 WHERE key = ?", [visit.key])


def why_no_task(study: Study, visit: Visit) -> str | None:
    """`paused`, `skipped` or `end`, or `None` if one has just opened. A visit that earns its code here stays ended."""
    name, per_task, now = visit.worker, study.settings.per_task, time.time()
    with study.database.write() as database:
        if choose_task(database, name, per_task, now):
            return None
        if database.execute("SELECT paused FROM controls").fetchone()[0]:
            return "paused"
        if database.execute(_SKIPPED_AND_NEEDED, {"name": name, "now": now, "wanted": per_task}).fetchone():
            return "skipped"
        if visit.done and visit.link and (visit.link.completion_code or visit.return_address):
            database.execute("UPDATE visits SET ended = ? WHERE key = ?", [now, visit.key])
    return "end"


def offer_skipped(study: Study, visit: Visit) -> None:
    with study.database.write() as database:
        database.execute("UPDATE leases SET expires = 0 WHERE annotator = ? AND state = 'skipped'", [visit.worker])


def save_draft(study: Study, visit: Visit, token: str, draft: Mapping[str, Any]) -> str | None:
    """Keep an unfinished answer, and renew its lease. Returns the version that is kept, or `None` for a closed task.

    A version counts each tab's edits, as in `a=12&b=1`. A draft replaces only one whose every edit it has seen.
    """
    renew = "UPDATE leases SET expires = ? WHERE token = ? AND annotator = ? AND state = 'open'"
    with study.database.write(durable=False) as database:
        if not (consent := latest_consent(database, visit.key)) or consent["text"] is None:
            raise InputError(DECLINED)
        if not database.execute(renew, [time.time() + 60 * study.lease_minutes, token, visit.worker]).rowcount:
            return None
        kept, seen = _draft(database, visit, token).get("version", ""), dict(parse_qsl(draft["version"]))
        if any(int(edits) > int(seen.get(tab, 0)) for tab, edits in parse_qsl(kept)):
            return kept
        database.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?, ?)", [token, visit.key, json.dumps(draft)])
    return draft["version"]


def read_draft(study: Study, visit: Visit, token: str) -> dict[str, Any]:
    with study.database.read() as database:
        return _draft(database, visit, token)


def has_answered(study: Study, visit: Visit, token: str) -> bool:
    query = "SELECT 1 FROM leases WHERE token = ? AND annotator = ? AND state = 'answered'"
    with study.database.read() as database:
        return database.execute(query, [token, visit.worker]).fetchone() is not None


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
    id_parameter: str | None = None,
) -> str:
    """Make a signed link, by which people enter a study without an account, and return its address.

    Args:
        study: A `Study`, or its folder.
        platform: `invitation` for one person, `prolific`, or a short name of your choice for any other platform.
        url: Where workers reach the server, such as `https://study.example.org`. A platform needs HTTPS.
        name: The person whom an invitation is for. A platform's link takes none.
        quota: How many answers each visit asks for, from 1 to 10,000.
        completion_code: A code to show at the end. Prolific needs the one that it gave for the study.
        days: After so many days the link lets nobody new in. By default it does not expire.
        return_to: The address for the end, in which `{id}` is the worker's id. For Prolific, a rehearsal's site.
        id_parameter: The query parameter in which the platform sends a worker's id. Prolific's is known.
    """
    study = as_study(study)
    if (platform := platform.lower()) == "mturk":
        raise InputError("Mechanical Turk has closed. Use `prolific`, or name another platform and its --id-parameter.")
    if not re.fullmatch(r"[a-z0-9_-]{1,19}", platform):
        raise InputError(f"{platform!r} cannot name a platform. Give up to 19 letters, digits and hyphens.")
    if (platform == "invitation") != (name is not None):
        raise InputError("An invitation is for one name, and a platform's link is for none.")
    if not 1 <= quota <= 10_000 or not (days is None or 0 < days <= 10_000):
        raise InputError("A link asks for 1 to 10,000 answers, and lasts more than 0 and at most 10,000 days.")
    if platform == "prolific" and not completion_code:
        raise InputError("A Prolific link needs the study's completion code. Give it with --completion-code.")
    if platform == "prolific":
        id_parameter = "PROLIFIC_PID"
    if name is None and not (re.fullmatch(r"[\w.-]+", id_parameter or "") and (completion_code or return_to)):
        raise InputError(
            f"A link for {platform} needs --id-parameter, the name of the query parameter that holds a worker's id, "
            "and --completion-code or --return-to for the end."
        )
    url = _check_address(url, _SITE, secure=name is None)
    link = {
        "id": secrets.token_hex(6),
        "platform": platform,
        "invitee": None if name is None else _check_id(name, "The name"),
        "quota": quota,
        "completion_code": completion_code and _check_id(completion_code, "The completion code"),
        "return_to": return_to and _check_address(return_to, _SITE if platform == "prolific" else _PAGE, secure=True),
        "id_parameter": id_parameter,
        "expires": days and time.time() + 86_400 * days,
    }
    with study.database.write() as database:
        insert(database, "links", **link)
        if name is not None:  # so that they can be blocked or erased before they come
            _enrol(database, platform, on_one_line(name))
    token = _signer(study).sign(str(link["id"])).decode()
    return f"{url}/join/{token}{_PROLIFIC_QUERY if platform == 'prolific' else ''}"


def list_links(study: Study | str | Path) -> list[dict[str, Any]]:
    """List a study's links, the oldest first.

    Args:
        study: A `Study`, or its folder.

    Returns:
        For each link, its `id`, `platform`, `invitee`, `quota`, `completion_code`, `return_to` and `id_parameter`,
            when it `expires` in Unix time, whether it is `revoked`, and the number of its `visits`.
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
        if (link := _find_link(database, id_)) is None:
            raise InputError("This link is not valid. Please check that you have copied all of it.")
    return link


def _find_link(database: sqlite3.Connection, id_: str | None) -> Link | None:
    row = database.execute("SELECT * FROM links WHERE id = ?", [id_]).fetchone()
    return Link(**row) if row else None


def _check_id(text: str, what: str) -> str:
    if len(text) > MAX_ID or not (text := on_one_line(text)):
        raise InputError(f"{what} is missing, or is over {MAX_ID} characters long.")
    return text


def worker_name(platform: str, platform_id: str) -> str:
    """Set apart by its platform, so that no id can stand for an account, or for a worker from elsewhere."""
    return check_name(f"{platform}:{check_name(platform_id)}")


def _enrol(database: sqlite3.Connection, platform: str, platform_id: str) -> str:
    name = worker_name(platform, platform_id)
    database.execute("INSERT OR IGNORE INTO workers VALUES (?, ?, ?, 0)", [name, platform, platform_id])
    return name


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _check_address(url: str, pattern: str, secure: bool) -> str:
    url = url.strip().rstrip("/") if pattern == _SITE else url.strip()
    if not re.fullmatch(pattern, url, re.ASCII | re.IGNORECASE):
        raise InputError(f"{url!r} is not a site's address. Give one like https://study.example.org.")
    parts = urlsplit(url)
    if secure and parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise InputError(f"{url} is not HTTPS, which a platform's workers need. Give an address with https://.")
    return url


def _draft(database: sqlite3.Connection, visit: Visit, token: str) -> dict[str, Any]:
    row = database.execute("SELECT content FROM drafts WHERE token = ? AND visit = ?", [token, visit.key]).fetchone()
    return json.loads(row[0]) if row else {}


def _key(database: sqlite3.Connection, name: str, link: str | None, submission: str) -> str | None:
    query = "SELECT key FROM visits WHERE worker = ? AND link IS ? AND submission = ?"
    row = database.execute(query, [name, link, submission]).fetchone()
    return row[0] if row else None


def _begin(database: sqlite3.Connection, name: str, link: str | None, arrival: Arrival) -> str:
    if key := _key(database, name, link, arrival.submission):  # another tab came first
        return key
    key, origin = secrets.token_hex(16), {"submission": arrival.submission, "batch": arrival.batch}
    insert(database, "visits", key=key, worker=name, link=link, started=time.time(), **origin)
    return key


def _signer(study: Study) -> Signer:
    return Signer(read_controls(study).secret, salt="link")
