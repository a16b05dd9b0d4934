"""A study's file: its format, and transactions that are on disk when they end."""

import json
import os
import random
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from artemis_hf.data.image_store import IMAGE_FOLDER
from artemis_hf.data.images import strip_jpeg
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import atomic_file, atomic_folder, check_writable, require_format

DATABASE = "study.sqlite"
FORMAT_VERSION = 3

_PRIVATE_FILES = (DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm", "answers.csv", "pay.csv")


@dataclass(frozen=True)
class Settings:
    """What is fixed when a study starts."""

    kind: Literal["label", "contrast", "compare"]
    per_task: int = 5
    min_words: int = 5
    speakers: Sequence[str] = ()
    synthetic: bool = False
    emotions: EmotionSet = ARTEMIS_EMOTIONS
    earlier_votes: Sequence[int] = ()
    """For a contrastive round, each emotion's votes in the whole dataset."""

    def __post_init__(self) -> None:
        if not (1 <= self.per_task <= 1000 and 1 <= self.min_words <= 100):
            raise InputError("A study needs 1 to 1,000 answers for each painting, and a minimum of 1 to 100 words.")

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        stored = json.loads(text)
        return cls(**stored | {"emotions": EmotionSet.of(stored.get("emotions"))})

    def to_json(self) -> str:
        return json.dumps(asdict(self) | {"emotions": self.emotions.as_dict()})


@contextmanager
def new_study(out: str | Path) -> Iterator[Path]:
    """Yield the folder to fill. Nothing is ever replaced: a study holds people's work."""
    folder = Path(out).expanduser()
    if (folder / DATABASE).exists():
        raise InputError(f"{folder} is a study already. Run `artemis-hf collect serve` on it, or choose another --out.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    check_writable(folder)
    with atomic_folder(folder, ()) as draft:
        yield draft


def create_database(
    folder: Path, settings: Settings, images: Sequence[Mapping[str, Any]], tasks: Mapping[int, Mapping[str, Any]]
) -> None:
    """`tasks` maps a position in `images` to what the task shows. They are shuffled, so that any part is a sample."""
    order = random.Random(0).sample(list(tasks), len(tasks))
    with closing(connect_new(folder)) as database, database:
        database.execute("BEGIN")
        _update_tables(database)
        database.execute("INSERT INTO settings VALUES (?)", [settings.to_json()])
        database.executemany(
            "INSERT INTO images VALUES (?, ?, ?, ?)",
            ((row, image["art_style"], image["painting"], image["file_name"]) for row, image in enumerate(images)),
        )
        database.executemany(
            "INSERT INTO tasks (image, content) VALUES (?, ?)", ((row, json.dumps(tasks[row])) for row in order)
        )


def connect_new(folder: Path) -> sqlite3.Connection:
    """The file holds workers' ids and the key to their links, so only its owner may read it. Its logs follow suit."""
    (folder / DATABASE).touch(0o600)
    return sqlite3.connect(folder / DATABASE)


@contextmanager
def private_file(target: Path) -> Iterator[Path]:
    """As `atomic_file`, for a file that only its owner may read."""
    with atomic_file(target) as draft:
        draft.touch(0o600)
        draft.chmod(0o600)
        yield draft


def insert(database: sqlite3.Connection, table: str, **columns: Any) -> int:
    """Add a row, and return its row id."""
    statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))}) RETURNING rowid"
    return database.execute(statement, list(columns.values())).fetchall()[0][0]


class Database:
    """Opens a study's file, and brings an older format up to date. Writers take turns, across threads and processes."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / DATABASE
        if not self.path.is_file():
            cause = "is not a study" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {cause}. Start one with `artemis-hf collect label`, `contrast` or `compare`.")
        self._address = f"{self.path.resolve().as_uri()}?mode=rw"
        # SQLite makes a waiting writer sleep for up to 100 ms at a time. A lock hands over at once.
        self._writer = threading.Lock()
        self._idle: list[sqlite3.Connection] | None = None
        self._upgraded_copy: bytes | None = None
        with self.read() as database:
            version = _version(database)
        require_format(folder, version, FORMAT_VERSION)
        if version < 1:
            raise InputError(f"{self.path} is empty, or is not a study's database. Restore a copy.")
        for name in _PRIVATE_FILES:  # version 0.1, or a copy, may have left them open to all
            with suppress(OSError):
                if (mode := (folder / name).stat().st_mode) & 0o077:
                    (folder / name).chmod(mode & 0o700)
        if version < FORMAT_VERSION:
            self._upgrade()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        with self.connection() as database:
            database.execute("BEGIN")
            yield database

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """What is not `durable` does not wait for the disk. It outlasts a killed server, but maybe not a power cut."""
        with self._writer, self.connection() as database:
            database.execute(f"PRAGMA synchronous = {'EXTRA' if durable else 'NORMAL'}")
            database.execute("BEGIN IMMEDIATE")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """Outside any transaction. One that the block leaves open is rolled back."""
        try:
            try:
                database = (self._idle or []).pop()
            except IndexError:
                database = self._connect()
            try:
                yield database
            finally:
                database.rollback()
                if (idle := self._idle) is None:
                    database.close()
                else:
                    idle.append(database)
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot use {self.path}: {one_line(error)} Check the disk, or restore a copy.") from error

    def start_serving(self) -> None:
        """Keep connections open, with a write-ahead log, so that a long read or a backup holds up no answer."""
        self._idle = []
        with self.connection() as database:
            database.execute("PRAGMA journal_mode = WAL")

    def stop_serving(self) -> None:
        """Fold the log in, so that a study at rest is one file."""
        idle, self._idle = self._idle or [], None
        for database in idle:
            database.close()
        with suppress(InputError), self.connection() as database:  # another server may still need the log
            database.execute("PRAGMA busy_timeout = 0")
            database.execute("PRAGMA journal_mode = DELETE")

    def _connect(self) -> sqlite3.Connection:
        address = ":memory:" if self._upgraded_copy else self._address
        database = sqlite3.connect(address, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
        database.row_factory = sqlite3.Row
        if self._upgraded_copy:
            database.deserialize(self._upgraded_copy)
            database.execute("PRAGMA query_only = ON")
        return database

    def _upgrade(self) -> None:
        if os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK):
            for picture in (self.path.parent / IMAGE_FOLDER).glob("*/*.jpg"):  # small ones used to keep their tags
                if (stripped := strip_jpeg(content := picture.read_bytes())) != content:
                    with atomic_file(picture) as draft:
                        draft.write_bytes(stripped)
            with self.write() as database:
                _update_tables(database)
        else:  # an archived study can still be counted and exported
            with self.connection() as database, closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
                database.backup(copy)
                _update_tables(copy)
                self._upgraded_copy = copy.serialize()


def _version(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


def _script(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def _update_tables(database: sqlite3.Connection) -> None:
    """Make today's tables, in an empty file or from those of an older format."""
    if (version := _version(database)) == FORMAT_VERSION:  # another process came first
        return
    script = _script("tables")
    if version:
        script = _script(f"from_format_{version}").format(tables=script)
    for statement in script.split(";\n"):  # `executescript` would end the transaction
        database.execute(statement)
    if version < 2:
        insert(database, "controls", secret=secrets.token_hex(32))
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
