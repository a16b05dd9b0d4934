"""Which task an annotator gets next."""

import sqlite3
import zlib

# Counting other people's running leases.
_HAS_ROOM = """answered + (
    SELECT count(*) FROM leases AS other
    WHERE other.task = tasks.id AND other.annotator != :name AND other.state = 'open' AND other.expires > :now
) < :wanted"""
# A lease that has run out is kept if its place is still free, or if the annotator has begun to answer.
_HELD = f"""
SELECT task FROM leases JOIN tasks ON tasks.id = task WHERE annotator = :name AND state = 'open' AND (
    expires > :now OR expected IS NOT NULL OR EXISTS (SELECT 1 FROM drafts WHERE token = leases.token)
    OR {_HAS_ROOM}
) ORDER BY expires DESC LIMIT 1
"""
_NEEDIEST = f"""
SELECT id FROM tasks WHERE expected IS NULL AND answered < :wanted AND {_HAS_ROOM}
    AND NOT EXISTS (SELECT 1 FROM leases WHERE task = tasks.id AND annotator = :name AND (
        state = 'answered' OR (state = 'skipped' AND expires > :skips_until)
    ))
ORDER BY answered, id LIMIT 1
"""
_CHECKS = """
SELECT tasks.id, state FROM tasks LEFT JOIN leases ON task = tasks.id AND annotator = ?
WHERE expected IS NOT NULL ORDER BY answered, tasks.id
"""


def choose_task(database: sqlite3.Connection, name: str, per_task: int, now: float) -> int | None:
    """The one in hand, else an attention check if one is due, else the one with the fewest answers."""
    given = {"name": name, "now": now, "wanted": per_task}
    if held := database.execute(_HELD, given).fetchone():
        return held[0]
    paused, check_every = database.execute("SELECT paused, check_every FROM controls").fetchone()
    if paused:
        return None
    for skips_until in (0, now):  # skipped tasks come last
        if task := database.execute(_NEEDIEST, given | {"skips_until": skips_until}).fetchone():
            return _due_check(database, name, check_every) or task[0]
    return None


def count_answers(database: sqlite3.Connection, name: str) -> int:
    return database.execute(
        "SELECT count(*) FROM leases WHERE annotator = ? AND state = 'answered'", [name]
    ).fetchone()[0]


def _due_check(database: sqlite3.Connection, name: str, every: int) -> int | None:
    """One in each run of `every` answers, at a place that differs between runs and people. Nobody sees one twice."""
    checks = database.execute(_CHECKS, [name]).fetchall()
    unseen = [check["id"] for check in checks if check["state"] is None]
    if not (every and unseen):
        return None
    run, place = divmod(count_answers(database, name), every)
    due = len(checks) - len(unseen) <= run and place >= zlib.crc32(f"{name} {run}".encode()) % every
    return unseen[0] if due else None
