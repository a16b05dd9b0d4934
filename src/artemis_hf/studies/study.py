"""A running study: tasks go out, answers come in, and reviewers judge them."""

import json
import secrets
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artemis_hf.data.image_store import is_stored_name
from artemis_hf.emotions import OPPOSITE
from artemis_hf.errors import InputError
from artemis_hf.studies.database import Database, Settings, insert
from artemis_hf.studies.explanations import check_explanation, check_name
from artemis_hf.studies.quality import find_flags
from artemis_hf.studies.review import Selection, apply_verdicts, select_answers
from artemis_hf.studies.scheduling import choose_task, count_answers

BLOCKED = "You can no longer take part in this study. Please contact the researchers if you have a question."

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


@dataclass(frozen=True)
class Assignment:
    """One task as its annotator sees it. The `token` goes back with the answer."""

    token: str
    image: Path
    votes: dict[str, int]
    """The emotions that people have felt at the image."""
    emotions: tuple[str, ...]
    """Those that an answer may name. In a comparison, the one that the captions explain."""
    candidates: list[Path]
    captions: list[str]
    done: int
    """How many answers this annotator has given."""
    instruction: str = ""
    """What an attention check asks for. Show it with the task."""


class Study:
    """A study's folder. Any number of threads and processes may use it at once."""

    def __init__(self, folder: str | Path, *, lease_minutes: float = 15) -> None:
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
        """The task that the annotator holds, or else a new one, or `None` if none needs them now."""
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
        """Store an answer, which is on disk when this returns.

        `False` means that the task had its answer already, and `is_stored` tells whether it was this one. An answer is
        taken even after its lease has run out, or the study is paused. One that is refused raises `InputError`.

        Args:
            choice: A position among the candidates or captions. Among candidates, `None` is "No Image Available".
            pasted: How many characters were pasted into the explanation.
            visit: The key of the visit towards whose quota the answer counts.
        """
        with self.database.write() as database:
            lease, now = _find_lease(database, token, annotator), time.time()
            if lease["state"] == "answered":
                return False
            _require_unblocked(database, lease["annotator"])
            if database.execute(_QUOTA_MET, {"visit": visit}).fetchone():
                raise InputError("You have given all the answers that were asked for.")
            answer = self._columns(lease, choice, emotion, explanation)
            if database.execute("SELECT 1 FROM answers WHERE words = ?", [answer.get("words")]).fetchone():
                raise InputError("That explanation was given before. Please write one about this very picture.")
            answer["seconds"] = None if lease["started"] is None else now - lease["started"]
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
        """Whether the task holds this very answer: so it does after a second click, but not after a second tab's."""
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
        """Give the task back. It returns to this annotator once no other is left and its lease has run out."""
        with self.database.write() as database:
            _find_lease(database, token, annotator)
            database.execute("UPDATE leases SET state = 'skipped' WHERE token = ? AND state = 'open'", [token])
            database.execute("DELETE FROM drafts WHERE token = ?", [token])

    def answers(self, status: str, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """Pending answers oldest first, and others by their latest review. Each has its `flags` and `history`."""
        with self.database.read() as database:
            return select_answers(database, Selection(status), limit, offset)

    def review(self, reviewer: str, verdicts: Mapping[int, str], *, seen: Mapping[int, str] | None = None) -> list[int]:
        """Set the status of answers, by id. A rejected answer frees its place for another annotator.

        `seen` has the status that the reviewer saw for each. An answer that has since got another, or been erased, is
        left alone, and the ids of those are returned.
        """
        with self.database.write() as database:
            return apply_verdicts(database, check_name(reviewer), verdicts, seen or {})

    def image(self, file_name: str) -> Path:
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
