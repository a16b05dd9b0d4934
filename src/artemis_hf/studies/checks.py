"""Attention checks: copies of a study's tasks whose right answer is known."""

import json
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from artemis_hf.data import read_table
from artemis_hf.errors import InputError
from artemis_hf.studies.database import Settings, insert
from artemis_hf.studies.quality import NO_IMAGE
from artemis_hf.studies.study import Study, allowed_emotions, as_study

MAX_CHECKS = 500

_TASKS = """
SELECT image, content FROM tasks JOIN images ON images.id = image
WHERE expected IS NULL AND :painting IN ('', painting, art_style || '/' || painting)
ORDER BY image IN (SELECT image FROM tasks WHERE expected IS NOT NULL), tasks.id DESC
"""


def add_checks(study: Study | str | Path, checks: str | Path) -> int:
    """Add attention checks, which are tasks whose right answer is known. If one is refused, none is added.

    Args:
        study: A `Study`, or its folder.
        checks: A CSV file of up to 500 checks. Its `answer` column lists emotions, sentiments or "No Image Available",
            with `|` between. A row also needs a `painting` or an `instruction`, except in a comparison, where `answer`
            is the right caption and `decoy` the wrong one.

    Returns:
        How many of the checks are new.
    """
    study, path = as_study(study), Path(checks)
    required = ("answer", "decoy") if study.settings.kind == "compare" else ("answer",)
    rows = read_table(path, required, optional=("painting", "instruction"), line_column="line").to_pylist()
    if not 1 <= len(rows) <= MAX_CHECKS:
        raise InputError(f"{path} has {len(rows):,} checks. Give 1 to {MAX_CHECKS}.")
    with study.database.write() as database:
        stored = database.execute("SELECT content FROM tasks WHERE expected IS NOT NULL")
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
