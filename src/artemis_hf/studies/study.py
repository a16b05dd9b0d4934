"""A running study: who gets which task, which answers are taken, and their review."""

import json
import secrets
import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artemis_hf.data.image_store import is_stored_name
from artemis_hf.emotions import EMOTIONS, OPPOSITE, emotions_of
from artemis_hf.errors import InputError
from artemis_hf.studies.database import read_settings, transaction
from artemis_hf.studies.explanations import check_explanation, check_name

STATUSES = ("pending", "approved", "rejected")

# The task with the fewest answers that still has room, counting other people's running leases.
_NEXT_TASK = """
SELECT id FROM tasks WHERE answered < :wanted
    AND NOT EXISTS (SELECT 1 FROM leases WHERE task = tasks.id AND annotator = :name AND (
        state = 'answered' OR (state = 'skipped' AND expires > :skips_until)
    ))
    AND answered + (
        SELECT count(*) FROM leases WHERE task = tasks.id AND annotator != :name AND state = 'open' AND expires > :now
    ) < :wanted
ORDER BY answered, id LIMIT 1
"""
_LEASE = "SELECT * FROM leases JOIN tasks ON tasks.id = task WHERE token = ? AND annotator = ?"
ANSWERS = """
SELECT answers.*, annotator, swapped, content, task,
    shown.art_style AS shown_style, shown.painting AS shown_painting, shown.file_name AS shown_file,
    picked.art_style, picked.painting, picked.file_name
FROM answers JOIN leases USING (token) JOIN tasks ON tasks.id = task
    JOIN images AS shown ON shown.id = tasks.image LEFT JOIN images AS picked ON picked.id = answers.image
"""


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


class Study:
    """A study's folder. Any number of threads and processes may use it at once."""

    def __init__(self, folder: str | Path, *, lease_minutes: float = 15) -> None:
        self.folder = Path(folder).expanduser()
        self.settings = read_settings(self.folder)
        self.lease_minutes = lease_minutes

    def lease(self, annotator: str) -> Assignment | None:
        """The task that the annotator holds, or else a new one, or `None` if none needs them now."""
        name, now = check_name(annotator), time.time()
        with transaction(self.folder) as database:
            given = {"name": name, "now": now, "wanted": self.settings.per_task}
            held = "SELECT task FROM leases WHERE annotator = :name AND state = 'open' AND expires > :now"
            task = database.execute(held, given).fetchone()
            for skips_until in (0, now):  # skipped tasks come last
                task = task or database.execute(_NEXT_TASK, given | {"skips_until": skips_until}).fetchone()
            if task is None:
                return None
            ((token,),) = database.execute(
                "INSERT INTO leases VALUES (?, ?, ?, 'open', ?, ?) "
                "ON CONFLICT (task, annotator) DO UPDATE SET state = 'open', expires = excluded.expires "
                "RETURNING token",
                [secrets.token_hex(16), task[0], name, now + 60 * self.lease_minutes, secrets.randbelow(2)],
            )
            return self._assignment(database, self._lease(database, token, name))

    def assignment(self, annotator: str, token: str) -> Assignment:
        with transaction(self.folder, write=False) as database:
            return self._assignment(database, self._lease(database, token, check_name(annotator)))

    def submit(
        self,
        annotator: str,
        token: str,
        *,
        choice: int | None = None,
        emotion: str | None = None,
        explanation: str | None = None,
    ) -> bool:
        """Store an answer, which is on disk when this returns. `False` means that the task had its answer already.

        `choice` is a position among the candidates or captions; among candidates, `None` is "No Image Available".
        An answer is taken even after its lease has run out. One that is refused raises `InputError` with the reason.
        """
        with transaction(self.folder) as database:
            lease = self._lease(database, token, check_name(annotator))
            if lease["state"] == "answered":
                return False
            answer = self._answer(lease, choice, emotion, explanation)
            if database.execute("SELECT 1 FROM answers WHERE words = ?", [answer.get("words")]).fetchone():
                raise InputError("That explanation was given before. Please write one about this very picture.")
            answer = {"token": token, "submitted": time.time(), "status": "pending"} | answer
            places = ", ".join("?" * len(answer))
            database.execute(f"INSERT INTO answers ({', '.join(answer)}) VALUES ({places})", list(answer.values()))
            database.execute("UPDATE leases SET state = 'answered' WHERE token = ?", [token])
            database.execute("UPDATE tasks SET answered = answered + 1 WHERE id = ?", [lease["task"]])
        return True

    def skip(self, annotator: str, token: str) -> None:
        """Give the task back. It returns to this annotator once no other is left and its lease has run out."""
        with transaction(self.folder) as database:
            self._lease(database, token, check_name(annotator))
            database.execute("UPDATE leases SET state = 'skipped' WHERE token = ? AND state = 'open'", [token])

    def answers(self, status: str, limit: int = -1, offset: int = 0) -> list[dict[str, Any]]:
        """Pending answers oldest first, and others by their latest review."""
        with transaction(self.folder, write=False) as database:
            query = f"{ANSWERS} WHERE status = ? ORDER BY reviewed DESC, answers.id LIMIT ? OFFSET ?"
            return [dict(row) for row in database.execute(query, [status, limit, offset])]

    def review(self, reviewer: str, verdicts: Mapping[int, str]) -> None:
        """Set the status of answers, by id. A rejected answer frees its place for another annotator."""
        if unknown := set(verdicts.values()) - set(STATUSES):
            raise InputError(f"Unknown status {unknown.pop()!r}. Choose one of: {', '.join(STATUSES)}.")
        with transaction(self.folder) as database:
            for id_, status in verdicts.items():
                if (before := database.execute(f"{ANSWERS} WHERE answers.id = ?", [id_]).fetchone()) is None:
                    raise InputError(f"There is no answer {id_!r} in {self.folder}.")
                change = (before["status"] == "rejected") - (status == "rejected")
                database.execute("UPDATE tasks SET answered = answered + ? WHERE id = ?", [change, before["task"]])
                database.execute(
                    "UPDATE answers SET status = ?, reviewer = ?, reviewed = ? WHERE id = ?",
                    [status, check_name(reviewer), time.time(), id_],
                )

    def image(self, file_name: str) -> Path:
        if not is_stored_name(file_name):
            raise InputError(f"The study {self.folder} is damaged: it names an image outside its folder.")
        return self.folder.resolve() / file_name

    def _lease(self, database: sqlite3.Connection, token: str, name: str) -> sqlite3.Row:
        if (lease := database.execute(_LEASE, [str(token), name]).fetchone()) is None:
            raise InputError("This task is not yours. Please reload the page.")
        return lease

    def _assignment(self, database: sqlite3.Connection, lease: sqlite3.Row) -> Assignment:
        def image(row: int) -> Path:
            return self.image(database.execute("SELECT file_name FROM images WHERE id = ?", [row]).fetchone()[0])

        content = json.loads(lease["content"])
        done = "SELECT count(*) FROM leases WHERE annotator = ? AND state = 'answered'"
        return Assignment(
            token=lease["token"],
            image=image(lease["image"]),
            votes={name: count for name, count in zip(EMOTIONS, content.get("votes", ()), strict=False) if count},
            emotions=self._emotions(content),
            candidates=[image(row) for row in content.get("candidates", ())],
            captions=content.get("captions", [])[:: -1 if lease["swapped"] else 1],
            done=database.execute(done, [lease["annotator"]]).fetchone()[0],
        )

    def _emotions(self, content: dict[str, Any]) -> tuple[str, ...]:
        if self.settings.kind == "compare":
            return (content["emotion"],)
        return emotions_of(OPPOSITE[content["sentiment"]]) if self.settings.kind == "contrast" else EMOTIONS

    def _answer(self, lease: sqlite3.Row, choice: int | None, emotion: str | None, text: str | None) -> dict[str, Any]:
        """The checked columns of the answer's row."""
        content, image = json.loads(lease["content"]), lease["image"]
        if self.settings.kind == "compare":
            if choice not in (0, 1):
                raise InputError("Please choose one of the two captions.")
            return {"speaker": int(choice) ^ lease["swapped"], "status": "approved"}
        if self.settings.kind == "contrast":
            if choice is None:
                if emotion or text:
                    raise InputError("Please pick the painting that the explanation is about.")
                return {}
            if choice not in range(len(content["candidates"])):
                raise InputError("Please pick one of the paintings that are shown.")
            image = content["candidates"][int(choice)]
        if emotion not in (allowed := self._emotions(content)):
            raise InputError(f"Please choose an emotion: {', '.join(allowed)}.")
        text, words = check_explanation(text, self.settings.min_words)
        return {"image": image, "emotion": emotion, "explanation": text, "words": words}
