"""Signed links, by which people enter a study without an account."""

import ipaddress
import re
import secrets
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from itsdangerous import BadSignature, Signer

from artemis_hf.errors import InputError
from artemis_hf.studies.controls import read_controls
from artemis_hf.studies.database import insert
from artemis_hf.studies.explanations import check_name, on_one_line
from artemis_hf.studies.study import Study, as_study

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
