"""A running study: tasks go out, answers come in, and reviewers judge them."""

import json
import secrets
import sqlite3
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artemis_hf.data.image_store import is_stored_name
from artemis_hf.emotions import OPPOSITE
from artemis_hf.errors import InputError
from artemis_hf.studies.database import Database, Settings, insert
from artemis_hf.studies.quality import check_explanation, check_name, find_flags
from artemis_hf.studies.review import Selection, apply_verdicts, read_answers

BLOCKED = "You can no longer take part in this study. Please contact the researchers if you have a question."
DECLINED = "Not saved: you have not agreed to take part, or have withdrawn in another tab."

_LEASE = "SELECT * FROM leases JOIN tasks ON tasks.id = task WHERE token = ? AND annotator = ?"
_TAKE = """
INSERT INTO leases VALUES (:token, :task, :name, 'open', :expires, :swapped, :now)
ON CONFLICT (task, annotator) DO UPDATE SET
    state = 'open', expires = :expires, started = CASE state WHEN 'skipped' THEN :now ELSE started END
RETURNING token
"""
_QUOTA_MET = """
SELECT 1 FROM visits JOIN links ON links.id = link
WHERE key = :visit AND quota <= (SELECT count(*) FROM answers WHERE visit = :visit)
"""
# In one row, since each row costs a busy server a turn at the interpreter's lock.
_FILES = "SELECT json_group_object(id, file_name) FROM images WHERE id IN (SELECT value FROM json_each(?))"
# Counting other people's running leases.
HAS_ROOM = """answered + (
    SELECT count(*) FROM leases AS other
    WHERE other.task = tasks.id AND other.annotator != :name AND other.state = 'open' AND other.expires > :now
) < :wanted"""
# A lease that has run out is kept if its place is still free, or if the annotator has begun to answer.
_HELD = f"""
SELECT task FROM leases JOIN tasks ON tasks.id = task WHERE annotator = :name AND state = 'open' AND (
    expires > :now OR expected IS NOT NULL OR EXISTS (SELECT 1 FROM drafts WHERE token = leases.token)
    OR {HAS_ROOM}
) ORDER BY expires DESC LIMIT 1
"""
_NEEDIEST = f"""
SELECT id FROM tasks WHERE expected IS NULL AND answered < :wanted AND {HAS_ROOM}
    AND NOT EXISTS (SELECT 1 FROM leases WHERE task = tasks.id AND annotator = :name AND (
        state = 'answered' OR (state = 'skipped' AND expires > :skips_until)
    ))
ORDER BY answered, id LIMIT 1
"""
# Prolific allows a check of ours only if it tells the worker what to answer.
_CHECKS = """
SELECT tasks.id, state FROM tasks LEFT JOIN leases ON task = tasks.id AND annotator = :name
WHERE expected IS NOT NULL AND NOT removed AND (
    json_extract(content, '$.instruction') != ''
    OR (SELECT platform FROM workers WHERE name = :name) IS NOT 'prolific'
) ORDER BY answered, tasks.id
"""


@dataclass(frozen=True)
class Assignment:
    """One task as its annotator sees it.

    Attributes:
        token: Identifies the task and its annotator. It goes back with the answer.
        image: The painting that the task is about.
        votes: In a contrastive round, how many people have felt each emotion at the image.
        emotions: Those that an answer may name. In a comparison, it is the one that the captions explain.
        candidates: In a contrastive round, the look-alikes to pick from.
        captions: In a comparison, the two captions in the order in which to show them.
        done: How many answers this annotator has given.
        instruction: What an attention check asks for. Show it with the task.
    """

    token: str
    image: Path
    votes: dict[str, int]
    emotions: tuple[str, ...]
    candidates: list[Path]
    captions: list[str]
    done: int
    instruction: str = ""


class Study:
    """A study's folder, which hands out tasks and takes answers. Any number of threads and processes may use it."""

    def __init__(self, folder: str | Path, *, lease_minutes: float = 15) -> None:
        """Open a study that `start_labelling`, `start_contrast` or `start_comparison` has made.

        Args:
            folder: The study's folder.
            lease_minutes: How long a task is kept for the person who has it.
        """
        self.folder = Path(folder).expanduser()
        self.database = Database(self.folder)
        self.lease_minutes = lease_minutes
        self._root = self.folder.resolve()
        with self.database.read() as database:
            self.settings = Settings.from_json(database.execute("SELECT content FROM settings").fetchone()[0])

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file for itself."""
        return type(self), (self.folder,), {"lease_minutes": self.lease_minutes}

    def lease(self, annotator: str) -> Assignment | None:
        """Give an annotator the task that they hold, or else a new one, or `None` if none needs them now.

        Args:
            annotator: The annotator's name.
        """
        name, now = check_name(annotator), time.time()
        with self.database.write() as database:
            _require_unblocked(database, name)
            if (task := choose_task(database, name, self.settings.per_task, now)) is None:
                return None
            database.execute("INSERT OR IGNORE INTO workers (name) VALUES (?)", [name])
            fresh = {"token": secrets.token_hex(16), "swapped": secrets.randbelow(2), "task": task, "name": name}
            ((token,),) = database.execute(_TAKE, fresh | {"now": now, "expires": now + 60 * self.lease_minutes})
        return self.assignment(annotator, token)

    def assignment(self, annotator: str, token: str) -> Assignment:
        """Look up a task that was given out before.

        Args:
            annotator: The annotator's name.
            token: The token of their `Assignment`.
        """
        with self.database.read() as database:
            lease = _find_lease(database, token, annotator)
            content = json.loads(lease["content"])
            rows = [lease["image"], *content.get("candidates", ())]
            file_names = json.loads(database.execute(_FILES, [json.dumps(rows)]).fetchone()[0])
            done = count_answers(database, lease["annotator"])
        image, *candidates = (self.image(file_names[str(row)]) for row in rows)
        votes = zip(self.settings.emotions, content.get("votes", ()), strict=False)
        return Assignment(
            token=lease["token"],
            image=image,
            votes={name: count for name, count in votes if count},
            emotions=allowed_emotions(self.settings, content),
            candidates=candidates,
            captions=content.get("captions", [])[:: -1 if lease["swapped"] else 1],
            done=done,
            instruction=content.get("instruction", ""),
        )

    def submit(
        self,
        annotator: str,
        token: str,
        *,
        choice: int | None = None,
        emotion: str | None = None,
        explanation: str | None = None,
        pasted: int = 0,
        visit: str | None = None,
    ) -> bool:
        """Store an answer on disk, even after its lease has run out or during a pause.

        Args:
            annotator: The annotator's name.
            token: The token of their `Assignment`.
            choice: A position among the task's candidates or captions, from 0. Among candidates, `None` is "No Image
                Available", which takes no emotion or explanation.
            emotion: One of the task's `emotions`, as it is spelled there. A comparison needs none.
            explanation: Why the picture evokes that emotion. A comparison needs none.
            pasted: How many characters were pasted into the explanation.
            visit: The key of the visit towards whose quota the answer counts.

        Returns:
            False if the task had its answer already. A refused answer raises an `InputError` worded for the annotator.
        """
        with self.database.write() as database:
            lease, now = _find_lease(database, token, annotator), time.time()
            if lease["state"] == "answered":
                return False
            _require_unblocked(database, lease["annotator"])
            consent = latest_consent(database, visit)
            if consent and consent["text"] is None:
                raise InputError(DECLINED)
            if database.execute(_QUOTA_MET, {"visit": visit}).fetchone():
                raise InputError("You have given all the answers that were asked for.")
            answer = self._columns(lease, choice, emotion, explanation)
            if database.execute("SELECT 1 FROM answers WHERE words = ?", [answer.get("words")]).fetchone():
                raise InputError("That explanation was given before. Please write one about this very picture.")
            answer["seconds"] = None if lease["started"] is None else now - lease["started"]
            answer["consent"] = consent["text"] if consent else None
            flags = list(find_flags(database, self.settings, lease, answer, pasted))
            status = "approved" if self.settings.kind == "compare" else "pending"
            row = insert(database, "answers", token=token, submitted=now, status=status, visit=visit, **answer)
            database.executemany("INSERT INTO flags VALUES (?, ?, ?)", ((row, *flag) for flag in flags))
            database.execute("UPDATE leases SET state = 'answered' WHERE token = ?", [token])
            database.execute("UPDATE tasks SET answered = answered + 1 WHERE id = ?", [lease["task"]])
            database.execute("DELETE FROM drafts WHERE token = ?", [token])
        return True

    def is_stored(
        self,
        annotator: str,
        token: str,
        *,
        choice: int | None = None,
        emotion: str | None = None,
        explanation: str | None = None,
    ) -> bool:
        """Say whether a task holds this very answer, as it does after a second click but not after a second tab's.

        Args:
            annotator: The annotator's name.
            token: The token of their `Assignment`.
            choice: As in `submit`.
            emotion: As in `submit`.
            explanation: As in `submit`.
        """
        with self.database.read() as database:
            lease = _find_lease(database, token, annotator)
            stored = database.execute("SELECT * FROM answers WHERE token = ?", [token]).fetchone()
        try:
            given = self._columns(lease, choice, emotion, explanation)
        except InputError:
            return False
        compared = ("image", "emotion", "explanation", "speaker")
        return stored is not None and all(stored[column] == given.get(column) for column in compared)

    def skip(self, annotator: str, token: str) -> None:
        """Give a task back. It returns to this annotator once no other is left and its lease has run out.

        Args:
            annotator: The annotator's name.
            token: The token of their `Assignment`.
        """
        with self.database.write() as database:
            _find_lease(database, token, annotator)
            database.execute("UPDATE leases SET state = 'skipped' WHERE token = ? AND state = 'open'", [token])
            database.execute("DELETE FROM drafts WHERE token = ?", [token])

    def answers(self, status: str, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """List answers: pending ones oldest first, and others with the latest reviewed first.

        Args:
            status: `pending`, `approved` or `rejected`.
            limit: How many to return at most. A negative number is no limit.
            offset: How many to pass over first.

        Returns:
            A dictionary for each answer, with its `id`, `annotator`, `emotion`, `explanation`, `flags`, the
                `history` of its reviews and its `version`, among others.
        """
        with self.database.read() as database:
            ids = Selection(status).ids(database)[max(offset, 0) :]
            return read_answers(database, ids if limit < 0 else ids[:limit])

    def review(self, reviewer: str, verdicts: Mapping[int, str], *, seen: Mapping[int, int] | None = None) -> list[int]:
        """Set the status of answers, and return the ids of those left alone. A rejection reopens the task.

        Args:
            reviewer: The reviewer's name.
            verdicts: The new status by the answer's id: `approved`, `rejected` or `pending`.
            seen: The `version` that the reviewer saw, by id. An answer since reviewed or erased is left alone.
        """
        with self.database.write() as database:
            return apply_verdicts(database, check_name(reviewer), verdicts, seen or {})

    def image(self, file_name: str) -> Path:
        """Return the absolute path of one of the study's images.

        Args:
            file_name: The image's stored name, such as the `file_name` of an answer.
        """
        if not is_stored_name(file_name):
            raise InputError(f"The study {self.folder} is damaged: it names an image outside its folder.")
        return self._root / file_name

    def _columns(self, lease: sqlite3.Row, choice: int | None, emotion: str | None, text: str | None) -> dict[str, Any]:
        """The checked columns of the answer's row."""
        content, image = json.loads(lease["content"]), lease["image"]
        if self.settings.kind == "compare":
            if choice not in (0, 1):
                raise InputError("Please choose one of the two captions.")
            return {"speaker": int(choice) ^ lease["swapped"]}
        if self.settings.kind == "contrast":
            if choice is None:
                if emotion or text:
                    raise InputError("Please pick the painting that the explanation is about.")
                return {}
            if choice not in range(len(content["candidates"])):
                raise InputError("Please pick one of the paintings that are shown.")
            image = content["candidates"][int(choice)]
        if emotion not in (allowed := allowed_emotions(self.settings, content)):
            raise InputError(f"Please choose an emotion: {', '.join(allowed)}.")
        text, words = check_explanation(text, self.settings.min_words)
        return {"image": image, "emotion": emotion, "explanation": text, "words": words}


def as_study(study: Study | str | Path) -> Study:
    return study if isinstance(study, Study) else Study(study)


def allowed_emotions(settings: Settings, content: Mapping[str, Any]) -> tuple[str, ...]:
    if settings.kind == "compare":
        return (content["emotion"],)
    if settings.kind == "contrast":
        return settings.emotions.with_sentiment(OPPOSITE[content["sentiment"]])
    return tuple(settings.emotions)


def _find_lease(database: sqlite3.Connection, token: str, annotator: str) -> sqlite3.Row:
    if (lease := database.execute(_LEASE, [str(token), check_name(annotator)]).fetchone()) is None:
        raise InputError("This task is not yours. Please reload the page.")
    return lease


def _require_unblocked(database: sqlite3.Connection, name: str) -> None:
    if database.execute("SELECT 1 FROM workers WHERE name = ? AND blocked", [name]).fetchone():
        raise InputError(BLOCKED)


def latest_consent(database: sqlite3.Connection, visit: str | None) -> sqlite3.Row | None:
    return database.execute("SELECT text FROM consents WHERE visit = ? ORDER BY id DESC", [visit]).fetchone()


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
    checks = database.execute(_CHECKS, {"name": name}).fetchall()
    unseen = [check["id"] for check in checks if check["state"] is None]
    if not (every and unseen):
        return None
    run, place = divmod(count_answers(database, name), every)
    due = len(checks) - len(unseen) <= run and place >= zlib.crc32(f"{name} {run}".encode()) % every
    return unseen[0] if due else None
