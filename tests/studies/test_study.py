import csv
import itertools
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from artemis_hf.captioning import Speaker
from artemis_hf.data import PreparedDataset, prepare, read_table
from artemis_hf.data.tables import write_csv
from artemis_hf.emotions import NEGATIVE, POSITIVE
from artemis_hf.errors import InputError
from artemis_hf.studies import Study, export_study, start_labelling, study_status
from artemis_hf.studies.progress import preference
from artemis_hf.studies.quality import check_explanation
from artemis_hf.workflows import start_comparison, start_contrast

NUMBERS = itertools.count()


def sentence():
    return f"The sky in picture {next(NUMBERS)} moves me."


def answer_all(study, name, emotion=None):
    while task := study.lease(name):
        choice = next(NUMBERS) % len(task.candidates) if task.candidates else None
        study.submit(name, task.token, choice=choice, emotion=emotion or task.emotions[0], explanation=sentence())


def approve_all(study):
    study.review("reviewer", {row["id"]: "approved" for row in study.answers("pending")})


@pytest.fixture
def single(tiny, tmp_path):
    """One image, which needs two answers."""
    (tmp_path / "one").mkdir()
    shutil.copy(tiny.files()[0], tmp_path / "one")
    return start_labelling(tmp_path / "one", tmp_path / "study", per_task=2)


@pytest.fixture
def contrast(tiny, tmp_path):
    return start_contrast(tiny.index.folder, tmp_path / "study")


def test_from_a_flat_folder_through_both_rounds_to_a_speaker(tiny, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    stems = ["IMG 0001", "st.-luke", "café, night", "=sum", "007", *(f"scan_{number}" for number in range(7))]
    for stem, image in zip(stems, tiny.images(12), strict=True):
        image.save(tmp_path / "photos" / f"{stem}.png")

    assert "60 answers on 12 paintings" in cli("collect", "label", "photos", "--out", "first")[1]
    for name, emotion in zip("abcdef", ["awe", "awe", "awe", "awe", "fear", "fear"], strict=True):
        answer_all(Study("first"), name, emotion)
    assert "--unreviewed" in cli("collect", "export", "first")[2]
    approve_all(Study("first"))
    assert "Wrote 60 answers" in cli("collect", "export", "first", "--out", "v1.csv")[1]
    assert (
        (tmp_path / "v1.csv")
        .read_text(encoding="utf-8")
        .startswith("art_style,painting,emotion,utterance,repetition\n")
    )
    assert set(read_table("v1.csv")["painting"].to_pylist()) == {f"{stem}.png" for stem in stems}

    assert cli("prepare", "v1.csv", "--images", "photos", "--strict")[0] == 0
    assert (
        cli("index", "artemis_v2", "--encoder", tiny.vit, "--duplicate-similarity", 1, "--float32", "--out", "index")[0]
        == 0
    )
    assert cli("collect", "contrast", "index", "--out", "second")[0] == 0
    for name in "abcde":
        answer_all(Study("second"), name)
    assert "Sentiment: 0.0% positive, 100.0% negative" in cli("collect", "status", "second")[1]
    assert cli("collect", "export", "second", "--unreviewed")[0] == 0
    assert "--overwrite" in cli("collect", "export", "second", "--unreviewed")[2]

    assert cli("prepare", "v1.csv", "second/Contrastive.csv", "--images", "photos", "--strict")[0] == 0
    data = PreparedDataset("artemis_v2")
    rows = [row for split in data.splits("contrastive") for row in data.rows("contrastive", split).to_pylist()]
    assert sorted(row["anchor_id"] for row in rows) == sorted(stems * 5)
    assert all(row["painting"] in stems and row["painting"] != row["anchor_id"] for row in rows)
    folder = tiny.train("sat", tmp_path / "sat", {"epochs": 1}, dataset=data.folder)
    assert Speaker.load(folder).caption(tmp_path / "photos" / "007.png", "anger")[0].text


def test_leases_hold_a_place_until_they_run_out(single):
    ann = single.lease("Ann")
    assert single.lease(" ann ").token == ann.token
    bob = Study(single.folder, lease_minutes=-1).lease("bob")
    cy = single.lease("cy")
    assert cy is not None and single.lease("dee") is None
    single.skip("cy", cy.token)
    assert single.lease("cy") is None and single.lease("dee") is not None
    assert single.submit("bob", bob.token, emotion="awe", explanation=sentence())
    with pytest.raises(InputError, match="not yours"):
        single.submit("bob", ann.token, emotion="awe", explanation=sentence())


def test_a_skipped_task_comes_back_last(tiny, tmp_path):
    study = Study(start_labelling(tiny.gallery.images, tmp_path / "study").folder, lease_minutes=-1)
    skipped = study.lease("ann")
    study.skip("ann", skipped.token)
    answer_all(study, "ann")
    assert [row["token"] == skipped.token for row in study.answers("pending")] == [False] * 23 + [True]


def test_a_rejected_answer_frees_its_place_for_someone_else(single):
    answer_all(single, "ann")
    answer_all(single, "bob")
    assert single.lease("cy") is None and study_status(single)["finished_paintings"] == 1
    for _ in range(2):
        single.review("eve", {1: "rejected"})
    assert study_status(single)["answers_missing"] == 1 and single.lease("ann") is None and single.lease("cy")
    single.review("eve", {1: "approved"})
    assert study_status(single)["answers_missing"] == 0


def test_many_clicks_at_once_store_one_row(single):
    token, text = single.lease("ann").token, sentence()
    with ThreadPoolExecutor(8) as pool:
        stored = list(pool.map(lambda _: single.submit("ann", token, emotion="awe", explanation=text), range(8)))
    assert sum(stored) == 1 and len(single.answers("pending")) == 1


def test_answers_that_are_sent_back(contrast):
    first = contrast.lease("ann")
    good = {"choice": 0, "emotion": first.emotions[0], "explanation": "The boat's sail is torn apart."}
    contrast.submit("ann", first.token, **good)
    task = contrast.lease("bob")
    positive, negative = (sum(task.votes.get(name, 0) for name in side) for side in (POSITIVE, NEGATIVE))
    assert task.emotions == (NEGATIVE if positive > negative else POSITIVE)
    good |= {"emotion": task.emotions[0], "explanation": sentence()}
    for change, reason in [
        ({"explanation": "the boats SAIL is   torn apart!!"}, "given before"),
        ({"explanation": "sad sad sad sad sad sad"}, "needs 5 different words and has 1"),
        ({"explanation": "word " * 300}, "over the limit"),
        ({"emotion": "something else"}, "choose an emotion"),
        ({"choice": 99}, "pick one"),
        ({"choice": -1}, "pick one"),
        ({"choice": None}, "pick the painting"),
    ]:
        with pytest.raises(InputError, match=reason):
            contrast.submit("bob", task.token, **good | change)
    assert contrast.submit("bob", task.token)
    assert study_status(contrast)["no_image_share"] == 0.5


def test_formulas_stay_text_for_spreadsheets_and_unchanged_for_prepare(tiny, contrast, tmp_path):
    texts = ['=HYPERLINK("a b c", "d e")', "@SUM(1, 2) of all the skies", "-1+2 <b>is</b> what; I 'feel' 😀"]
    for text in texts:
        task = contrast.lease("=ann")
        contrast.submit("=ann", task.token, choice=1, emotion=task.emotions[0], explanation=text)
    contrast.submit("=ann", contrast.lease("=ann").token)
    answer_all(contrast, "bob")
    contrast.review("eve", {1: "approved", 2: "approved", 3: "approved", 4: "approved", 5: "rejected"})

    assert export_study(contrast, tmp_path / "Contrastive.csv") == 3
    prepare([tiny.gallery.csvs[0], tmp_path / "Contrastive.csv"], tiny.gallery.images, tmp_path / "data", strict=True)
    data = PreparedDataset(tmp_path / "data")
    read = [text for split in data.splits("contrastive") for text in data.rows("contrastive", split)["utterance"]]
    assert sorted(map(str, read)) == sorted(texts)

    export_study(contrast, tmp_path / "sheet.csv", spreadsheet=True)
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["utterance"] for row in rows[:4]] == [*(f"'{text}" for text in texts), ""]
    assert (rows[0]["annotator"], rows[4]["status"], rows[5]["status"]) == ("'=ann", "rejected", "pending")


@given(st.text(st.characters(exclude_categories=()), max_size=40))
def test_any_accepted_explanation_reads_back_from_csv(tmp_path_factory, noise):
    text, _ = check_explanation(f"{noise} one two {noise}", 2)
    path = tmp_path_factory.getbasetemp() / "explanation.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, ["emotion", "utterance"], [["awe", text]])
    assert read_table(path, ["utterance"])["utterance"].to_pylist() == [text]


def test_a_comparison_is_order_randomised_and_counts_the_right_speaker(tiny, tmp_path):
    study = start_comparison(tiny.speaker("sat"), tiny.speaker("nn"), tmp_path / "study", tiny.dataset, split="train")
    sat, places, captions = Speaker.load(tiny.speaker("sat")), [], {}
    for name in "abcde":
        while task := study.lease(name):
            if task.image not in captions:
                captions[task.image] = sat.caption(task.image, task.emotions[0])[0].text
            places.append(task.captions.index(captions[task.image]))
            study.submit(name, task.token, choice=1 - places[-1] if name == "e" else places[-1])
    status = study_status(study)
    assert set(places) == {0, 1} and status["speakers"] == ["sat", "nn"] and status["preference"]["share"] == 0.8
    export_study(study, tmp_path / "votes.csv")
    table = read_table(tmp_path / "votes.csv").to_pydict()
    assert table["shown_first"] == [("sat", "nn")[place] for place in places]
    assert table["preferred"].count("sat") == 0.8 * len(places)


@pytest.mark.parametrize(
    ("votes", "wins", "count"),
    [
        ([(4, 5)] * 20, 80, 100),  # no more alike within a painting than across: every vote counts
        ([(5, 5)] * 15 + [(0, 5)] * 5, 15, 20),  # everyone agrees: a painting is one vote
        ([(5, 5)] * 20, 20, 20),
        ([(1, 1)] * 7 + [(0, 1)] * 3, 7, 10),
    ],
)
def test_the_interval_is_wilsons_on_the_votes_that_are_independent(votes, wins, count):
    assert preference(votes)["interval"] == pytest.approx(list(binomtest(wins, count).proportion_ci(method="wilson")))


def test_a_study_is_never_replaced_and_a_bad_file_is_named(single, tmp_path):
    with pytest.raises(InputError, match="a study already"):
        start_labelling(tmp_path / "one", single.folder)
    with closing(sqlite3.connect(single.folder / "study.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer artemis-hf"):
        Study(single.folder)
    (single.folder / "study.sqlite").write_text("not a database, though long enough to be read as one " * 9)
    with pytest.raises(InputError, match=r"study\.sqlite"):
        Study(single.folder)
