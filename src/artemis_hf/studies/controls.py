"""What a researcher does to a study: start a first round, set its texts and checks, pause it, and back it up."""

import json
import math
import sqlite3
import time
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from artemis_hf.data import read_table
from artemis_hf.data.image_store import share_images, store_folder, store_images
from artemis_hf.data.tables import open_text
from artemis_hf.emotions import Emotions, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.studies.database import Settings, connect_new, create_database, insert, new_study
from artemis_hf.studies.quality import MIN_SECONDS, NO_IMAGE
from artemis_hf.studies.study import Study, allowed_emotions, as_study

TEXTS = ("consent", "instructions", "example", "end")
MAX_TEXT = 20_000
MAX_CHECKS = 500

_defaults = Environment(loader=PackageLoader(__package__, "wording"), undefined=StrictUndefined, trim_blocks=True)
_TASKS = """
SELECT image, content FROM tasks JOIN images ON images.id = image
WHERE expected IS NULL AND :painting IN ('', painting, art_style || '/' || painting)
ORDER BY image IN (SELECT image FROM tasks WHERE expected IS NOT NULL), tasks.id DESC
"""


@dataclass(frozen=True)
class Controls:
    secret: str
    paused: bool
    check_every: int
    min_seconds: float
    example_pictures: list[str]


@dataclass(frozen=True)
class Text:
    content: str
    version: int  # 0 for the default


def start_labelling(
    images: str | Path, out: str | Path, *, per_task: int = 5, min_words: int = 5, emotions: Emotions | None = None
) -> Study:
    """Start a first round, in which people give an emotion and an explanation for each image.

    Args:
        images: A folder of images.
        out: The study's folder, which must be new or empty.
        per_task: How many different annotators answer for each painting, from 1 to 1,000.
        min_words: An explanation with fewer different words than this is sent back. It is from 1 to 100.
        emotions: Your own, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.
    """
    settings = Settings("label", per_task, min_words, emotions=EmotionSet.of(emotions))
    with new_study(out) as draft:
        pictures = store_folder(Path(images).expanduser(), draft).to_pylist()
        create_database(draft, settings, pictures, {row: {} for row in range(len(pictures))})
    return Study(out)


def back_up_study(study: Study | str | Path, out: str | Path) -> Study:
    """Copy a study as it is at one moment, even while it is served, and return the copy.

    Args:
        study: A `Study`, or its folder.
        out: The copy's folder, which must be new or empty.
    """
    study = as_study(study)
    with new_study(out) as draft, closing(connect_new(draft)) as copy:
        with study.database.connection() as database:
            database.backup(copy)
        copy.executescript("PRAGMA journal_mode = DELETE; DELETE FROM logins")  # or restoring would undo a sign-out
        images = [name for (name,) in copy.execute("SELECT file_name FROM images")]
        images += json.loads(copy.execute("SELECT example_pictures FROM controls").fetchone()[0])
        share_images(images, study.folder, draft)
    return Study(out)


def configure_study(
    study: Study | str | Path,
    *,
    consent: str | None = None,
    instructions: str | None = None,
    example: str | None = None,
    end: str | None = None,
    example_pictures: Sequence[str | Path] | None = None,
    check_every: int | None = None,
    min_seconds: float | None = None,
    paused: bool | None = None,
) -> None:
    """Change the settings that are given, and leave the others. A running server follows at once.

    Args:
        study: A `Study`, or its folder.
        consent: What workers agree to, and must again if it changes. Each text is Markdown of up to 20,000 characters.
        instructions: The text that explains the task.
        example: The text of the worked example.
        end: The text that workers read when they have finished.
        example_pictures: Image files to show with the worked example.
        check_every: One task in so many is an attention check. It is from 2 to 1,000, or 0 for none.
        min_seconds: From now on, an answer that takes fewer seconds is flagged.
        paused: A paused study hands out no new task, and still takes the answers to those in hand.
    """
    study = as_study(study)
    given = zip(TEXTS, (consent, instructions, example, end), strict=True)
    texts = {name: _checked(name, content) for name, content in given if content is not None}
    if check_every is not None and not (check_every == 0 or 2 <= check_every <= 1000):
        raise InputError(f"One task in {check_every} cannot be a check. Give 2 to 1,000, or 0 for none.")
    if min_seconds is not None and not 0 <= min_seconds < math.inf:
        raise InputError(f"The least time for a task is 0 seconds or more, not {min_seconds}.")
    changes: dict[str, object] = {"check_every": check_every, "min_seconds": min_seconds, "paused": paused}
    if example_pictures is not None:
        stored, broken = store_images(paths := list(map(Path, example_pictures)), study.folder)
        if broken:
            raise InputError(next(iter(broken.values())))
        changes["example_pictures"] = json.dumps([stored[path].file_name for path in paths])
    for name, content in texts.items():
        write_text(study, name, content)
    with study.database.write() as database:
        for column, value in changes.items():
            database.execute(f"UPDATE controls SET {column} = coalesce(?, {column})", [value])


def read_controls(study: Study) -> Controls:
    with study.database.read() as database:
        row = database.execute("SELECT * FROM controls").fetchone()
    min_seconds = MIN_SECONDS[study.settings.kind] if row["min_seconds"] is None else row["min_seconds"]
    pictures = json.loads(row["example_pictures"])
    return Controls(row["secret"], bool(row["paused"]), row["check_every"], min_seconds, pictures)


def read_text(study: Study, name: str, version: int | None = None) -> Text:
    """By default, the latest version."""
    query = "SELECT content, id FROM texts WHERE name = ? AND id = coalesce(?, id) ORDER BY id DESC"
    with study.database.read() as database:
        row = database.execute(query, [name, version]).fetchone()
    return Text(*row) if row else Text(_defaults.get_template(f"{name}.md").render(study=study.settings).strip(), 0)


def text_versions(study: Study, name: str) -> list[Text]:
    with study.database.read() as database:
        rows = database.execute("SELECT content, id FROM texts WHERE name = ? ORDER BY id", [name]).fetchall()
    return [read_text(study, name, 0), *(Text(*row) for row in rows)]


def write_text(study: Study, name: str, content: str, replaces: int | None = None) -> None:
    """`replaces` is the version that the writer saw. If there is a newer one, the text is refused."""
    if (content := _checked(name, content)) == read_text(study, name).content:
        return
    with study.database.write() as database:
        (latest,) = database.execute("SELECT coalesce(max(id), 0) FROM texts WHERE name = ?", [name]).fetchone()
        if replaces not in (None, latest):
            raise InputError(f"The {name} text was changed after this page was opened.")
        insert(database, "texts", name=name, content=content, written=time.time())


def read_text_file(path: Path) -> str:
    with open_text(path) as file:
        content = file.read(MAX_TEXT + 1)
    if not content.strip() or len(content) > MAX_TEXT:
        raise InputError(f"{path} is empty or too long. Give a text of 1 to {MAX_TEXT:,} characters.")
    return content


def _checked(name: str, content: str) -> str:
    content = "\n".join(content.strip().splitlines())
    if not 0 < len(content) <= MAX_TEXT:
        raise InputError(f"The {name} text has {len(content):,} characters. Give it 1 to {MAX_TEXT:,}.")
    return content


def add_checks(study: Study | str | Path, checks: str | Path) -> int:
    """Add attention checks, and return how many are new. If one is refused, none is added.

    Args:
        study: A `Study`, or its folder.
        checks: A CSV file of up to 500 checks. Its `answer` column lists emotions, sentiments or "No Image Available",
            with `|` between. A row also needs a `painting` or an `instruction`, except in a comparison, where `answer`
            is the right caption and `decoy` the wrong one. Workers from Prolific get only those with an `instruction`.
    """
    study, path = as_study(study), Path(checks)
    required = ("answer", "decoy") if study.settings.kind == "compare" else ("answer",)
    rows = read_table(path, required, optional=("painting", "instruction"), line_column="line").to_pylist()
    if not 1 <= len(rows) <= MAX_CHECKS:
        raise InputError(f"{path} has {len(rows):,} checks. Give 1 to {MAX_CHECKS}.")
    with study.database.write() as database:
        stored = database.execute("SELECT content FROM tasks WHERE expected IS NOT NULL AND NOT removed")
        known = [json.loads(content)["source"] for (content,) in stored]
        added = 0
        for row in rows:
            line = row.pop("line")
            if (source := {column: cell for column, cell in row.items() if cell}) in known:
                continue
            try:
                _add(database, study.settings, source)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from None
            added += 1
    return added


def list_checks(study: Study | str | Path) -> list[dict[str, Any]]:
    """List a study's attention checks, each with its `id`, `painting`, `answer` and `instruction`."""
    query = """
    SELECT tasks.id, painting, json_extract(content, '$.source.answer') AS answer,
        json_extract(content, '$.instruction') AS instruction
    FROM tasks JOIN images ON images.id = image WHERE expected IS NOT NULL AND NOT removed ORDER BY tasks.id
    """
    with as_study(study).database.read() as database:
        return [dict(row) for row in database.execute(query)]


def remove_check(study: Study | str | Path, check: int) -> None:
    """Withdraw the attention check with this id. Its answers still count for pay, and none counts as failed."""
    answers = "SELECT id FROM answers JOIN leases USING (token) WHERE task = ?"
    with (study := as_study(study)).database.write() as database:
        if not database.execute("UPDATE tasks SET removed = 1 WHERE id = ? AND expected NOT NULL", [check]).rowcount:
            raise InputError(f"{study.folder} has no check {check}. `artemis-hf collect checks` lists them.")
        database.execute(f"DELETE FROM flags WHERE kind = 'failed check' AND answer IN ({answers})", [check])


def _add(database: sqlite3.Connection, settings: Settings, row: Mapping[str, str]) -> None:
    if not row.keys() & {"painting", "instruction", "decoy"}:
        raise InputError("nobody could know this answer. Give a painting or an instruction.")
    extra: dict[str, object] = {"instruction": row.get("instruction", ""), "source": row}
    if settings.kind == "compare":
        extra["captions"] = captions = [row.get("answer", ""), row.get("decoy", "")]
        if not all(captions) or captions[0] == captions[1]:
            raise InputError("the answer and the decoy must be two different captions. Fill them in.")
        expected = captions[:1]
    else:
        expected = list(_expected(settings, row.get("answer", "")))
    tasks = database.execute(_TASKS, {"painting": unicodedata.normalize("NFC", row.get("painting", ""))}).fetchall()
    if not tasks:
        raise InputError(f"no task shows {row['painting']!r}. Name the painting as the export does.")
    if len(tasks) > 1 and "painting" in row:
        raise InputError(f"several tasks show {row['painting']!r}. Name it as art_style/painting.")
    for task in tasks:
        content = json.loads(task["content"])
        if settings.kind == "compare" or set(expected) & {NO_IMAGE, *allowed_emotions(settings, content)}:
            check = {"content": json.dumps(content | extra), "expected": json.dumps(expected)}
            insert(database, "tasks", image=task["image"], **check)
            return
    raise InputError(f"the task does not offer {row['answer']!r}. Choose an emotion opposite to its painting's.")


def _expected(settings: Settings, answer: str) -> Iterator[str]:
    for part in map(str.strip, answer.split("|")):
        if settings.kind == "contrast" and part.casefold() == NO_IMAGE.casefold():
            yield NO_IMAGE
        else:
            yield from settings.emotions.with_sentiment(part.casefold()) or [settings.emotions.parse(part)]
