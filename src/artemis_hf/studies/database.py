"""A study's file: its tables, and transactions that are on disk when they end."""

import json
import random
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import require_format

DATABASE = "study.sqlite"
FORMAT_VERSION = 1

_SCHEMA = """
CREATE TABLE settings (content TEXT NOT NULL);
CREATE TABLE images (id INTEGER PRIMARY KEY, art_style TEXT, painting TEXT NOT NULL, file_name TEXT NOT NULL);
-- `answered` counts the answers that are not rejected.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY, image INTEGER NOT NULL REFERENCES images, content TEXT NOT NULL,
    answered INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tasks_by_need ON tasks (answered, id);
-- `swapped` shows the second speaker's caption first.
CREATE TABLE leases (
    token TEXT PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, annotator TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'answered', 'skipped')), expires REAL NOT NULL,
    swapped INTEGER NOT NULL, UNIQUE (task, annotator)
);
CREATE INDEX leases_by_annotator ON leases (annotator, state);
-- `image` is null for "No Image Available". `words` is the explanation as repeats are compared.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, token TEXT NOT NULL UNIQUE REFERENCES leases, image INTEGER REFERENCES images,
    emotion TEXT, explanation TEXT, words TEXT UNIQUE, speaker INTEGER, submitted REAL NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('pending', 'approved', 'rejected')), reviewer TEXT, reviewed REAL
);
CREATE INDEX answers_by_status ON answers (status, id);
"""


@dataclass(frozen=True)
class Settings:
    kind: Literal["label", "contrast", "compare"]
    per_task: int = 5
    min_words: int = 5
    speakers: Sequence[str] = ()
    synthetic: bool = False

    def __post_init__(self) -> None:
        if not (1 <= self.per_task <= 1000 and 1 <= self.min_words <= 100):
            raise InputError("A study needs 1 to 1,000 answers for each painting, and a minimum of 1 to 100 words.")


def create_database(
    folder: Path, settings: Settings, images: Sequence[Mapping[str, Any]], tasks: Mapping[int, Mapping[str, Any]]
) -> None:
    """`tasks` maps a position in `images` to what the task shows. They are shuffled, so that any part is a sample."""
    order = random.Random(0).sample(list(tasks), len(tasks))
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        database.executescript(f"{_SCHEMA} PRAGMA user_version = {FORMAT_VERSION};")
        database.execute("INSERT INTO settings VALUES (?)", [json.dumps(asdict(settings))])
        database.executemany(
            "INSERT INTO images VALUES (?, ?, ?, ?)",
            ((row, image["art_style"], image["painting"], image["file_name"]) for row, image in enumerate(images)),
        )
        database.executemany(
            "INSERT INTO tasks (image, content) VALUES (?, ?)", ((row, json.dumps(tasks[row])) for row in order)
        )


def read_settings(folder: Path) -> Settings:
    if not (folder / DATABASE).is_file():
        cause = "is not a study" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Start one with `artemis-hf collect label`, `contrast` or `compare`.")
    with transaction(folder, write=False) as database:
        require_format(folder, database.execute("PRAGMA user_version").fetchone()[0], FORMAT_VERSION)
        return Settings(**json.loads(database.execute("SELECT content FROM settings").fetchone()[0]))


@contextmanager
def transaction(folder: Path, write: bool = True) -> Iterator[sqlite3.Connection]:
    """Writers take turns, across threads and processes. With no write-ahead log, the one file is the whole study."""
    path = folder / DATABASE
    try:
        address = f"{path.resolve().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise InputError(f"Cannot use {path}: {one_line(error)} Check the disk, or restore a copy.") from error
