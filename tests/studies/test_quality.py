import csv
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_studies import answer, make_study, sentence

from artemis_hf.data import read_table
from artemis_hf.errors import InputError
from artemis_hf.studies import add_checks, configure_study, export_study, list_workers, study_status
from artemis_hf.studies.quality import check_explanation, closest_copy, contradicts


@pytest.fixture
def study(tmp_path):
    study = make_study(tmp_path)
    configure_study(study, min_seconds=0)
    return study


def with_checks(study, text):
    (study.folder / "checks.csv").write_text(text, encoding="utf-8")
    return add_checks(study, study.folder / "checks.csv")


def test_each_flag_is_raised_for_its_own_cause_and_rejects_nothing(study):
    answer(study, "ann", emotion="awe", explanation="The mountain rises far above the small village.")
    answer(study, "bob", emotion="awe", explanation="The mountains rise far above the small villages.")
    answer(study, "cy", emotion="awe", explanation="Far above the small village rises the mountain.")
    answer(study, "ann", emotion="awe", explanation="Pale fog hangs between the tall trees.", pasted=30)
    answer(study, "ann", emotion="awe", explanation="One word here was put in by hand: chiaroscuro.", pasted=11)
    answer(study, "ann", emotion="contentment", explanation="The corpses are horrible and make me miserable.")
    answer(study, "ann", emotion="sadness", explanation="Nobody here is happy, and the room is not cheerful.")
    answer(study, "ann", emotion="something else", explanation="What a wonderful and lovely puzzle this is.")
    flags = [list(row["flags"]) for row in study.answers("pending")]
    assert flags == [[], ["near-duplicate"], ["near-duplicate"], ["pasted"], [], ["contradiction"], [], []]
    assert study.answers("pending")[2]["flags"]["near-duplicate"] == "100% like answer 1"
    assert study_status(study)["flags"] == {"contradiction": 1, "near-duplicate": 2, "pasted": 1}


def test_time_runs_from_the_first_sight_of_a_task(study, monkeypatch):
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    configure_study(study, min_seconds=10)
    for seconds in (4, 30):
        study.lease("ann")
        clock[0] += seconds
        answer(study, "ann")  # which asks for the task again, as a reload does
    rows = study.answers("pending")
    assert [(row["seconds"], row["flags"]) for row in rows] == [(4, {"fast": "4.0 s, under 10 s"}), (30, {})]
    assert list_workers(study)[0]["median_seconds"] == 17


@given(st.permutations(["the", "grey", "heron", "waits", "beside", "cold", "water"]))
def test_no_order_of_the_words_hides_a_copy(words):
    others = {"1": "a red barn stands in the snow", "2": "the grey heron waits beside cold water"}
    assert closest_copy(" ".join(words), others) == (100, "2")


def test_the_contradiction_flag_on_real_explanations(real_data):
    """On the test split. The threshold was chosen on the validation split."""
    sample = real_data / "artemis-sample"
    held_out = {row["painting"] for row in read_table(sample / "splits.csv").to_pylist() if row["split"] == "test"}
    rows = read_table(sample / "artemis_dataset_release_v0.csv").to_pylist()
    rows = [row for row in rows if row["painting"] in held_out and row["emotion"] != "something else"]
    sides = [row["emotion"] in ("amusement", "awe", "contentment", "excitement") for row in rows]

    def flagged(names):
        return sum(contradicts(row["utterance"], names[side]) for row, side in zip(rows, sides, strict=True)) / len(
            rows
        )

    print(len(rows), flagged(("negative", "positive")), flagged(("positive", "negative")))
    assert flagged(("negative", "positive")) < 0.05 and flagged(("positive", "negative")) > 0.5


def test_one_task_in_five_is_a_check_and_none_reaches_the_dataset(study, tmp_path):
    rows = "painting,answer,instruction\n03.jpg,Negative,\n,fear | anger,Choose fear.\n04.jpg,fear,\n"
    assert (with_checks(study, rows), with_checks(study, rows)) == (3, 0)
    for name, emotion in (("ann", "fear"), ("bob", "awe")):
        tasks = [answer(study, name, emotion=emotion) for _ in range(20)]
        assert [task.instruction for task in tasks].count("Choose fear.") == 1
        checks = [bool(row["expected"]) for row in study.answers("pending") if row["annotator"] == name]
        assert [sum(checks[start : start + 5]) for start in range(0, 20, 5)] == [1, 1, 1, 0]
    assert [(row["checks"], row["failed_checks"], row["pending"]) for row in list_workers(study)] == [
        (3, 0, 20),
        (3, 3, 20),
    ]
    status = study_status(study)
    assert (status["paintings"], status["answers_missing"]) == (25, 125 - 34)
    assert status["sentiments"] == {"positive": 17, "negative": 17, "neither": 0}
    assert export_study(study, tmp_path / "data.csv", unreviewed=True) == 34
    export_study(study, tmp_path / "sheet.csv", spreadsheet=True)
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        assert sum("failed check: expected" in row["flags"] for row in csv.DictReader(file)) == 3


def test_checks_in_a_contrastive_round_and_a_comparison(tmp_path):
    contrast, duel = make_study(tmp_path, "contrast"), make_study(tmp_path, "compare")
    with_checks(contrast, "answer,instruction\nno image available,Choose No Image Available.\n")
    with_checks(duel, "answer,decoy\nThe blue is deep.,Seven green spoons.\n")
    for name, careful in (("ann", True), ("bob", False)):
        for _ in range(5):
            task = contrast.lease(name)
            picked = {"choice": 1, "emotion": "fear", "explanation": sentence()}
            contrast.submit(name, task.token, **{} if careful else picked)
            task = duel.lease(name)
            duel.submit(name, task.token, choice=int((task.captions[0] == "The blue is deep.") != careful))
    for study in (contrast, duel):
        assert [(row["checks"], row["failed_checks"]) for row in list_workers(study)] == [(1, 0), (1, 1)]
    assert study_status(duel)["preference"]["votes"] == 8
    with pytest.raises(InputError, match="does not offer 'awe'"):
        with_checks(contrast, "answer,instruction\nawe,Choose awe.\n")


@pytest.mark.parametrize(
    ("row", "cause"),
    [("03.jpg,joy", "Unknown emotion 'joy'"), ("99.jpg,awe", "no task shows '99.jpg'"), (",awe", "nobody could know")],
)
def test_a_bad_check_is_named_and_none_is_added(study, row, cause):
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        with_checks(study, f"painting,answer\n01.jpg,awe\n{row}\n")
    assert with_checks(study, "painting,answer\n01.jpg,awe\n") == 1


def test_the_balance_counts_the_datasets_labels_and_the_new_ones(cli, tmp_path):
    study = make_study(tmp_path, "contrast", earlier_votes=[0, 6, 0, 0, 0, 0, 2, 0, 2])
    for _ in range(5):
        answer(study, "ann")
    study.submit("ann", study.lease("ann").token)
    study.review("eve", {5: "rejected"})
    balance = json.loads(cli("collect", "status", study.folder, "--json")[1])["balance"]
    assert balance == [{"answers": n, "positive": 6 / (10 + n), "negative": (2 + n) / (10 + n)} for n in range(5)]
    said = cli("collect", "status", study.folder)[1]
    assert "60.0% positive, 20.0% negative before, and 42.9% positive, 42.9% negative" in said


def test_text_without_spaces_is_counted_by_its_characters():
    assert check_explanation("乌云压着小船。", 5) == ("乌云压着小船。", "乌云压着小船")
    with pytest.raises(InputError, match="has 2"):
        check_explanation("好看好看好看", 5)
