"""Review, workers, links, pay and backups."""

import csv
import json
import pickle
import threading
import time

import pytest
from PIL import ExifTags, Image
from small_studies import answer, make_study, sentence

from artemis_hf.data import PreparedDataset, prepare, read_table
from artemis_hf.errors import InputError
from artemis_hf.studies import (
    Study,
    back_up_study,
    create_link,
    erase_worker,
    export_pay,
    export_study,
    list_workers,
    start_labelling,
    study_status,
    visits,
)
from artemis_hf.studies.controls import read_controls, read_text
from artemis_hf.studies.visits import open_link

URL = "https://study.example.org"


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path)


def link_of(study, address):
    return open_link(study, address.partition("?")[0].rpartition("/")[2])


def arrive(study, worker, quota=10, batch="st1"):
    link = link_of(study, create_link(study, "prolific", URL, completion_code="CODE", quota=quota))
    visit = visits.find_visit(study, visits.begin_visit(study, link, visits.Arrival(worker, f"session{worker}", batch)))
    visits.record_consent(study, visit, 0)
    return visit


def test_a_verdict_from_a_stale_view_is_not_applied_and_every_verdict_is_kept(study):
    answer(study, "ann"), answer(study, "ann")
    seen = {row["id"]: row["version"] for row in study.answers("pending")}
    assert study.review("eve", {1: "rejected"}, seen=seen) == []
    assert study.review("joe", {1: "approved", 2: "approved"}, seen=seen) == [1]
    assert study.review("joe", {1: "approved"}, seen={1: study.answers("rejected")[0]["version"]}) == []
    history = [(step["reviewer"], step["status"]) for step in study.answers("approved")[0]["history"]]
    assert history == [("eve", "rejected"), ("joe", "approved")]
    version = study.answers("approved")[0]["version"]
    study.review("eve", {1: "rejected"}), study.review("eve", {1: "approved"})
    assert study.review("joe", {1: "pending"}, seen={1: version}) == [1]


def test_a_pause_stops_new_tasks_and_loses_no_answer(study, cli):
    held = study.lease("ann")
    cli("collect", "pause", study.folder)
    assert study.lease("bob") is None and study.lease("ann").token == held.token
    answer(study, "ann")
    assert study.lease("ann") is None and "paused" in cli("collect", "status", study.folder)[1]
    cli("collect", "resume", study.folder)
    assert study.lease("bob")


def test_a_blocked_worker_gets_and_gives_nothing(study, cli):
    name = arrive(study, "A1B2").worker
    answer(study, name)
    held = study.lease(name)
    assert cli("collect", "block", study.folder, "A1B2")[1] == "prolific:a1b2 is blocked.\n"
    for act in (
        lambda: study.lease(name),
        lambda: study.submit(name, held.token, emotion="awe", explanation=sentence()),
    ):
        with pytest.raises(InputError, match="no longer take part"):
            act()
    (row,) = json.loads(cli("collect", "workers", study.folder, "--json")[1])
    assert (row["blocked"], row["pending"]) == (True, 1)
    cli("collect", "block", study.folder, name, "--undo")
    answer(study, name)
    assert "no worker 'nobody'" in cli("collect", "block", study.folder, "nobody")[2]


def test_erasing_leaves_no_trace_in_the_files_and_frees_the_places(study):
    study.database.start_serving()
    answer(study, "bob")
    visit = arrive(study, "ZQX77")
    for number in range(3):
        answer(study, visit.worker, explanation=f"xylophone {number} {sentence()}", visit=visit.key)
    visits.save_draft(
        study, visit, study.lease(visit.worker).token, {"explanation": "xylophone draft", "version": "a=1"}
    )
    study.review("eve", {2: "rejected", 3: "approved"})
    assert erase_worker(study, "zqx77") == 3
    stored = b"".join(path.read_bytes() for path in study.folder.glob("study.sqlite*")).lower()
    assert b"bob" in stored and b"zqx77" not in stored and b"xylophone" not in stored
    assert study_status(study)["answers_missing"] == 124 and visits.find_visit(study, visit.key) is None
    answer(study, "cy")
    assert study.review("eve", {2: "approved"}, seen={2: 0}) == [2]
    assert [row["id"] for row in study.answers("pending")] == [1, 5]
    study.database.stop_serving()
    assert [path.name for path in study.folder.glob("study.*")] == ["study.sqlite"]


def test_an_erased_invitee_loses_their_link(study):
    address = create_link(study, "invitation", URL, name="Ann Lee")
    erase_worker(study, "ann lee")
    with pytest.raises(InputError, match="not valid"):
        link_of(study, address)


def test_pay_is_for_approved_answers_and_ids_stay_out_of_the_dataset(study, cli, tmp_path):
    for worker, count in (("=Cmd|A1", 4), ("W2x", 1)):
        visit = arrive(study, worker)
        for _ in range(count):
            answer(study, visit.worker, visit=visit.key)
    study.review("eve", {1: "approved", 2: "approved", 3: "approved", 4: "rejected"})
    said = cli("collect", "pay", study.folder, "--per-answer", "0.125")[1]
    assert "still unreviewed, and so unpaid: 1. Pay so far: 0.38." in said and "--reward" in said
    with (study.folder / "pay.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [
            [row[name] for name in ("platform_id", "approved", "pay", "submissions")] for row in csv.DictReader(file)
        ]
    assert rows == [["'=Cmd|A1", "3", "0.38", "session=Cmd|A1"], ["W2x", "0", "0.00", "sessionW2x"]]
    for amount in ("-1", "nan", "0,15", "inf"):
        assert "not the pay" in cli("collect", "pay", study.folder, "--per-answer", amount, "--overwrite")[2]
    export_study(study, tmp_path / "data.csv", unreviewed=True)
    text = (tmp_path / "data.csv").read_text().lower()
    assert text.count("\n") == 5 and not any(word in text for word in ("cmd|", "w2x", "prolific", "session"))


def test_a_quota_cannot_be_passed_with_a_task_from_another_tab(study):
    visit = arrive(study, "w", quota=1)
    study.skip(visit.worker, skipped := study.lease(visit.worker).token)
    answer(study, visit.worker, visit=visit.key)
    with pytest.raises(InputError, match="all the answers"):
        study.submit(visit.worker, skipped, emotion="awe", explanation=sentence(), visit=visit.key)


def test_a_task_with_a_draft_outlasts_its_lease(tmp_path):
    study = Study(make_study(tmp_path, per_task=1).folder, lease_minutes=-1)
    visit = arrive(study, "w")
    token = study.lease(visit.worker).token
    for version, text in (("a=2", "later"), ("a=1", "earlier, but slower to arrive")):
        assert visits.save_draft(study, visit, token, {"explanation": text, "version": version}) == "a=2"
    assert answer(study, "bob").image == study.assignment(visit.worker, token).image
    assert study.lease(visit.worker).token == token
    assert visits.read_draft(study, visit, token)["explanation"] == "later"


def test_links_are_signed_for_one_study_and_can_be_closed(study, cli, tmp_path, monkeypatch):
    printed = cli("collect", "invite", study.folder, "Ann", "Bob", "--url", f"{URL}/", "--days", 1)[1]
    ann, bob = (line.split("\t")[1] for line in printed.splitlines())
    assert ann.startswith(f"{URL}/join/") and link_of(study, bob).invitee == "Bob"
    mixed = f"{bob.rpartition('.')[0]}.{ann.rpartition('.')[2]}"
    for other, address in ((study, mixed), (study, ann[:-3]), (study, "é"), (make_study(tmp_path, "contrast"), ann)):
        with pytest.raises(InputError, match="not valid"):
            link_of(other, address)
    listed = json.loads(cli("collect", "links", study.folder, "--revoke", ann, "--json")[1])
    assert [(row["invitee"], row["revoked"]) for row in listed] == [("Ann", 1), ("Bob", 0)]
    with pytest.raises(InputError, match="closed"):
        visits.begin_visit(study, link_of(study, ann), visits.Arrival("Ann"))
    later = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(InputError, match="closed"):
        visits.begin_visit(study, link_of(study, bob), visits.Arrival("Bob"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"link STUDY prolific --url {URL}", "completion code"),
        (f"link STUDY mturk --url {URL}", "has closed"),
        (f"link STUDY panel --url {URL} --completion-code C", "needs --id-parameter"),
        (f"link STUDY panel --url {URL} --id-parameter id", "--completion-code or --return-to"),
        (f"link STUDY a:b --url {URL}", "cannot name a platform"),
        ("link STUDY prolific --completion-code C --url http://study.example.org", "not HTTPS"),
        ("link STUDY prolific --completion-code C --url study.example.org", "not a site's address"),
        (f"link STUDY panel --url {URL} --id-parameter id --return-to javascript:x", "not a site's address"),
        ("checks STUDY --remove 1", "no check 1"),
        (f"invite STUDY ann --url {URL} --quota 0", "1 to 10,000"),
        ("links STUDY --revoke 123", "no link"),
        ("configure STUDY --check-every 1", "2 to 1,000"),
        ("configure STUDY --min-seconds nan", "0 seconds or more"),
        ("configure STUDY --consent missing.md", "missing.md"),
        ("configure STUDY --example-picture missing.png", "missing.png"),
        ("pay STUDY --per-answer 1", "no answers"),
        ("backup STUDY --out STUDY", "a study already"),
    ],
)
def test_a_mistake_is_one_line(study, cli, line, cause):
    status, _, error = cli("collect", *(study.folder if word == "STUDY" else word for word in line.split()))
    assert status == 1 and cause in error and error.count("\n") == 0


def test_a_backup_taken_while_answers_arrive_is_a_whole_study(study, cli, tmp_path):
    (tmp_path / "consent.md").write_text("# Café\r\nOur terms.\r\n", encoding="utf-8-sig")
    picture = tmp_path / "pictures" / "07.jpg"
    cli("collect", "configure", study.folder, "--consent", tmp_path / "consent.md", "--example-picture", picture)
    study.database.start_serving()
    for number in range(10):
        answer(study, f"early {number}")
    writer = threading.Thread(target=lambda: [answer(study, f"late {number}") for number in range(100)])
    writer.start()
    copy = back_up_study(study.folder, tmp_path / "copy")
    writer.join()
    rows = copy.answers("pending")
    assert len(rows) >= 10 and rows == study.answers("pending")[: len(rows)]
    assert study_status(copy)["answers_missing"] == 125 - len(rows)
    assert sorted(path.name for path in copy.folder.iterdir()) == ["images", "study.sqlite"]
    assert read_text(copy, "consent").content == "# Café\nOur terms."
    assert copy.image(read_controls(copy).example_pictures[0]).is_file() and answer(copy, "new").image.is_file()
    study.database.stop_serving()


def test_a_study_can_be_sent_to_another_process(study):
    sent = pickle.loads(pickle.dumps(Study(study.folder, lease_minutes=3)))
    assert sent.lease_minutes == 3 and sent.lease("ann").token == study.lease("ann").token


def test_files_with_workers_data_are_private_and_pictures_have_no_tags(tmp_path):
    (tmp_path / "photos").mkdir()
    tags = Image.Exif()
    tags[ExifTags.Base.Artist] = "Ann Author"
    Image.new("RGB", (32, 32)).save(tmp_path / "photos" / "a.jpg", exif=tags)
    study = start_labelling(tmp_path / "photos", tmp_path / "study")
    assert b"Ann Author" not in answer(study, "ann").image.read_bytes()
    export_study(study, tmp_path / "all.csv", spreadsheet=True), export_pay(study, tmp_path / "owed.csv", 1)
    back_up_study(study, tmp_path / "copy")
    for name in ("study/study.sqlite", "copy/study.sqlite", "all.csv", "owed.csv"):
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "text", ['["the sky is dark", "so dark", "and again"]', '=HYPERLINK("a b c", "d e")', "'=1 is what I typed here"]
)
def test_one_answer_is_one_row_as_it_was_typed_and_no_formula(study, tmp_path, text):
    answer(study, "ann", explanation=text)
    export_study(study, tmp_path / "v1.csv", unreviewed=True)
    with (tmp_path / "v1.csv").open(encoding="utf-8", newline="") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    prepare([tmp_path / "v1.csv"], tmp_path / "pictures", tmp_path / "data", strict=True)
    assert PreparedDataset(tmp_path / "data").rows("full", "train")["utterance"].to_pylist() == [text]


def test_prolific_gets_one_studys_approvals_and_only_the_pay_above_its_reward(study, cli):
    for worker, quota, count, batch in (
        ("full", 4, 4, "st1"),
        ("half", 2, 2, "st1"),
        ("poor", 1, 1, "st1"),
        ("gone", 4, 3, "st1"),
        ("=odd", 1, 1, "st1"),
        ("other", 4, 4, "st2"),
    ):
        visit = arrive(study, worker, quota, batch)
        for _ in range(count):
            answer(study, visit.worker, visit=visit.key)
    pay = ["collect", "pay", study.folder, "--per-answer", "0.333", "--reward", "0.70"]
    assert "one of: st1, st2" in cli(*pay)[2]
    assert "still unreviewed: 11" in cli(*pay, "--prolific-study", "st1")[2]
    study.review("eve", dict.fromkeys(range(1, 16), "approved") | {7: "rejected"})
    assert "sessionpoor, sessiongone, session=odd" in cli(*pay, "--prolific-study", "st1")[2]
    assert (study.folder / "prolific-approve.txt").read_text() == "sessionfull\nsessionhalf\n"
    assert (study.folder / "prolific-bonuses.txt").read_text() == "full,0.64\n"  # 4 x 0.333 - 0.70, rounded up


def test_erasing_cleans_the_exports_in_the_studys_folder_and_keeps_their_other_rows(tmp_path):
    study = make_study(tmp_path, per_task=2)
    for worker, text in (("ZQX77", "=xylophone"), ("Bo1", "bassoon")):
        visit = arrive(study, worker, quota=25)
        for _ in range(25):
            answer(study, visit.worker, explanation=f"{text} {sentence()}", visit=visit.key)
    study.review("prolific:zqx77", dict.fromkeys(range(1, 51), "approved"))
    export_study(study, study.folder / "annotations.csv")
    export_study(study, study.folder / "old" / "Sheet.CSV", spreadsheet=True)
    export_pay(study, study.folder / "pay.csv", 1, reward=5)
    namesake = link_of(study, create_link(study, "invitation", URL, name="Bo1"))
    visits.begin_visit(study, namesake, visits.Arrival("Bo1"))
    erase_worker(study, "invitation:bo1")  # which leaves the bonus of Prolific's Bo1
    erase_worker(study, "ZQX77")
    stored = b"".join(path.read_bytes() for path in study.folder.rglob("*.*")).lower()
    assert b"zqx77" not in stored and b"xylophone" not in stored
    export_study(study, tmp_path / "fresh.csv")
    assert read_table(study.folder / "annotations.csv") == read_table(tmp_path / "fresh.csv")
    assert read_table(study.folder / "pay.csv")["pay"].to_pylist() == ["25.00"]
    assert (study.folder / "prolific-bonuses.txt").read_text() == "Bo1,20.00\n"


def test_a_worker_is_not_called_erased_while_a_damaged_export_holds_them(study):
    visit = arrive(study, "ZQX77")
    answer(study, visit.worker, visit=visit.key)
    sheet, unrelated = study.folder / "sheet.csv", study.folder / "notes.csv"
    export_study(study, sheet, spreadsheet=True)
    sheet.write_bytes(sheet.read_bytes() + b'"unclosed')
    unrelated.write_text('a,b\n"unclosed')
    with pytest.raises(InputError, match=r"cannot be erased from .*sheet\.csv"):
        erase_worker(study, "ZQX77")
    sheet.unlink()
    assert erase_worker(study, "ZQX77") == 1
    assert unrelated.read_text() == 'a,b\n"unclosed'


def test_a_refusal_stops_an_answer_that_is_already_on_its_way(study):
    visit = arrive(study, "w")
    token = study.lease(visit.worker).token
    visits.record_consent(study, visit, None)
    with pytest.raises(InputError, match="withdrawn"):
        study.submit(visit.worker, token, emotion="awe", explanation=sentence(), visit=visit.key)


def test_prolific_gets_only_checks_with_an_instruction_and_a_removed_check_fails_nobody(study, cli, tmp_path):
    (tmp_path / "checks.csv").write_text("painting,answer,instruction\n03.jpg,fear,\n,fear,Choose fear.\n")
    cli("collect", "checks", study.folder, tmp_path / "checks.csv")

    def work(*names):
        for name in names * 10:
            answer(study, name)
        return [(row["checks"], row["failed_checks"], row["pending"]) for row in list_workers(study)]

    assert work("ann", arrive(study, "w").worker) == [(2, 2, 10), (1, 1, 10)]
    first, second = json.loads(cli("collect", "checks", study.folder, "--json")[1])
    assert json.loads(cli("collect", "checks", study.folder, "--remove", second["id"], "--json")[1]) == [first]
    assert work("bob") == [(1, 1, 10), (1, 1, 10), (0, 0, 10)]
