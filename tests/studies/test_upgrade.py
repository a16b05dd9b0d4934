"""Studies as earlier releases wrote them."""

import json
import os
import re
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from small_studies import make_study, sentence

from artemis_hf.data import read_table
from artemis_hf.errors import InputError
from artemis_hf.studies import Study, database, export_pay, export_study, list_links, list_workers, study_status, visits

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


@pytest.fixture
def second(tmp_path):
    """Of format 2, with workers of every kind, a draft, and what that release reported about it."""
    with zipfile.ZipFile(Path(__file__).with_name("format_2.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "study", json.loads((tmp_path / "expected.json").read_text())


def layout(study):
    query = "SELECT m.name, c.* FROM sqlite_master AS m LEFT JOIN pragma_table_info(m.name) AS c"
    with study.database.read() as file:
        return {tuple(row) for row in file.execute(query)}


def contents(folder):
    with closing(sqlite3.connect(folder / "study.sqlite")) as file:
        file.row_factory = sqlite3.Row
        return {table: [dict(row) for row in file.execute(f"SELECT * FROM {table}")] for table in TABLES}


def test_every_cell_is_kept_and_work_goes_on(folder, tmp_path):
    before = contents(folder)
    with ThreadPoolExecutor(4) as pool:
        study, *_ = pool.map(Study, [folder] * 4)
    for table, rows in contents(folder).items():
        assert len(rows) == len(before[table]) and all(
            any(old.items() <= row.items() for row in rows) for old in before[table]
        )
    with study.database.read() as file:
        assert file.execute("PRAGMA user_version").fetchone()[0] == 3
        assert file.execute("PRAGMA foreign_key_check").fetchall() == []
    assert layout(study) == layout(make_study(tmp_path))
    assert study.answers("rejected")[0]["history"] == [{"status": "rejected", "reviewer": "eve", "reviewed": 5}]
    assert {row["name"] for row in list_workers(study)} == {row["annotator"] for row in before["leases"]}
    task = study.lease("zoe")
    assert task.token == "in-hand" and study.submit(
        "zoe", "in-hand", choice=0, emotion=task.emotions[0], explanation=sentence()
    )
    assert sum(study_status(study)["answers"].values()) == len(before["answers"]) + 1


@pytest.mark.parametrize("writable", [True, False])
def test_format_2_reports_exports_and_pays_as_it_did(second, tmp_path, monkeypatch, writable):
    folder, expected = second
    monkeypatch.setattr(os, "access", lambda path, mode: writable or not Path(path).is_relative_to(folder))
    study = Study(folder)
    assert (study_status(study), list_workers(study)) == (expected["status"], expected["workers"])
    assert all(old.items() <= new.items() for old, new in zip(expected["links"], list_links(study), strict=True))
    export_study(study, tmp_path / "annotations.csv"), export_study(study, tmp_path / "answers.csv", spreadsheet=True)
    export_pay(study, tmp_path / "pay.csv", "0.15", reward="0.25")
    for name in ("annotations.csv", "answers.csv", "pay.csv"):
        old = read_table(folder / name)
        assert read_table(tmp_path / name).select(old.column_names) == old
    assert (tmp_path / "prolific-bonuses.txt").read_text() == "5fA1,0.05\n"


def test_format_2_keeps_its_visits_drafts_and_consent_and_loses_its_pictures_tags(second, tmp_path):
    folder, expected = second
    with ThreadPoolExecutor(4) as pool:
        study, *_ = pool.map(Study, [folder] * 4)
    assert layout(study) == layout(make_study(tmp_path))
    assert not any(b"Ann Author" in path.read_bytes() for path in folder.rglob("*.jpg"))
    export_study(study, tmp_path / "all.csv", spreadsheet=True)
    assert read_table(tmp_path / "all.csv")["consent"].to_pylist() == ["0", "0", "0", "0", "", "1", "1"]
    kim, turker = (visits.find_visit(study, expected["visits"][name]) for name in ("invitation", "mturk"))
    assert kim.agreed and turker.finished and turker.return_address is None
    assert visits.read_draft(study, kim, study.lease(kim.worker).token)["explanation"] == "Half a thought"
    links = {
        name: visits.open_link(study, re.search(r"join/([^?]+)", url)[1]) for name, url in expected["addresses"].items()
    }
    arrival = visits.read_arrival(links["prolific"], {"PROLIFIC_PID": "5fA1", "STUDY_ID": "st7", "SESSION_ID": "se3"})
    assert visits.returning_visit(study, links["prolific"], arrival) == expected["visits"]["prolific"]
    with pytest.raises(InputError, match="closed"):
        visits.read_arrival(links["mturk"], {"workerId": "W", "assignmentId": "A", "hitId": "H"})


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
