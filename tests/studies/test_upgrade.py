"""Studies as the first release wrote them."""

import os
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from small_studies import sentence

from artemis_hf.errors import InputError
from artemis_hf.studies import Study, database, export_study, list_workers, study_status

TABLES = ("settings", "images", "tasks", "leases", "answers")


@pytest.fixture(params=["label", "contrast", "compare"])
def folder(request, tmp_path):
    """With a rejected answer, and a task in someone's hand."""
    with zipfile.ZipFile(Path(__file__).parents[1] / "release" / "format_v1.zip") as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith("studies/")])
    folder = tmp_path / "studies" / request.param
    with closing(sqlite3.connect(folder / "study.sqlite")) as old:
        old.executescript("""
            UPDATE answers SET status = 'rejected', reviewer = 'eve', reviewed = 5 WHERE id = 1;
            UPDATE tasks SET answered = answered - 1 WHERE id = (SELECT task FROM answers JOIN leases USING (token));
            INSERT INTO leases VALUES ('in-hand', 1, 'zoe', 'open', 1e12, 1);
        """)
    return folder


def contents(folder):
    with closing(sqlite3.connect(folder / "study.sqlite")) as file:
        file.row_factory = sqlite3.Row
        return {table: [dict(row) for row in file.execute(f"SELECT * FROM {table}")] for table in TABLES}


def test_every_cell_is_kept_and_work_goes_on(folder):
    before = contents(folder)
    with ThreadPoolExecutor(4) as pool:
        study, *_ = pool.map(Study, [folder] * 4)
    for table, rows in contents(folder).items():
        assert len(rows) == len(before[table]) and all(
            any(old.items() <= row.items() for row in rows) for old in before[table]
        )
    with study.database.read() as file:
        assert file.execute("PRAGMA user_version").fetchone()[0] == 2
        assert file.execute("PRAGMA foreign_key_check").fetchall() == []
    assert study.answers("rejected")[0]["history"] == [{"status": "rejected", "reviewer": "eve", "reviewed": 5}]
    assert {row["name"] for row in list_workers(study)} == {row["annotator"] for row in before["leases"]}
    task = study.lease("zoe")
    assert task.token == "in-hand" and study.submit(
        "zoe", "in-hand", choice=0, emotion=task.emotions[0], explanation=sentence()
    )
    assert sum(study_status(study)["answers"].values()) == len(before["answers"]) + 1


def test_an_upgrade_that_is_cut_short_changes_nothing(folder, monkeypatch):
    before = contents(folder)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(database.secrets, "token_hex", lambda _: 1 / 0)
        Study(folder)
    assert contents(folder) == before and Study(folder).lease("zoe").token == "in-hand"


def test_a_study_that_cannot_be_written_is_still_exported(folder, tmp_path, monkeypatch):
    before = (folder / "study.sqlite").read_bytes()
    monkeypatch.setattr(
        os, "access", lambda path, mode: not Path(path).is_relative_to(folder)
    )  # root may write anything
    study = Study(folder)
    assert export_study(study, tmp_path / "all.csv", spreadsheet=True) == len(contents(folder)["answers"])
    with pytest.raises(InputError, match="readonly"):
        study.lease("ann")
    assert (folder / "study.sqlite").read_bytes() == before
