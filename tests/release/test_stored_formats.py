"""`format_v1.zip` holds tiny folders as the first release wrote them, and in `expected.json`, what they gave then.

`format_v1_extensions.zip` adds what builds on them: a user's own speaker, published metric scripts, and more runs.
`format_v2.zip` has, in `v2`, what the last release of version 0.1 wrote: a dataset with its own emotions and two
languages, its export and index, an `lm`, a `vlm` and a paused run.
Every later version must keep opening them, so they are never made again. All their data is generated.
"""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.records import load_classifier_record, load_record
from artemis_hf.captioning.vlm.modeling import VlmModel
from artemis_hf.classification import ImageClassifier, train_classifier
from artemis_hf.contrast import Index, find_opposites
from artemis_hf.data import PreparedDataset, open_image
from artemis_hf.errors import InputError
from artemis_hf.studies import Study, export_study
from artemis_hf.training.recipe import changed_settings, import_class, load_recipe
from artemis_hf.workflows import train


@pytest.mark.parametrize("name", ["sat", "sat-guided", "patch-m2", "nn", "vlm"])
def test_a_speaker_writes_what_it_wrote(expected, name):
    speaker = Speaker.load(f"runs/{name}", float32=True)
    assert speaker.caption("query.jpg", "fear")[0].text == expected["captions"][name]
    assert load_record(f"runs/{name}").synthetic


def test_a_speaker_can_be_tuned_and_a_paused_run_resumed(expected):
    settings = {"precision": "float32", "trackers": [], "max_steps": 1}
    assert load_record(train(init_from="runs/sat-guided", settings=settings, out="tuned")).run["steps"] == 1
    Path("recipe.yaml").write_text(json.dumps(load_record("runs/paused/checkpoint").recipe))
    with pytest.raises(InputError, match="began with seed"):
        train(subset="full", recipe="recipe.yaml", settings={"seed": 1}, resume=True, out="runs/paused")
    train(subset="full", recipe="recipe.yaml", settings={"max_steps": 4}, resume=True, out="runs/paused")
    assert load_record("runs/paused").run["steps"] == 4


def test_a_stored_vlm_recipe_names_the_same_model_as_a_new_one(expected):
    stored = load_record("runs/vlm").recipe
    assert stored["model"] == "artemis_hf.vlm.VlmModel"
    resumed = load_recipe("vlm", "default", {}, begun=stored)
    assert import_class(resumed.model, VlmModel) is VlmModel and changed_settings(stored, resumed).keys() <= {
        "max_steps"
    }


def test_a_paused_classifier_and_a_paused_second_stage_go_on(expected):
    settings = expected["classifier_settings"] | {"max_steps": 4}
    record = train_classifier("image-emotion", settings=settings, resume=True, out="classifiers/paused")
    assert record["run"]["history"][-1] == pytest.approx(expected["classifier_at_4"], abs=1e-4)
    Path("recipe.yaml").write_text(json.dumps(load_record("runs/paused-tuning/checkpoint").recipe))
    options = {"init_from": "runs/sat", "subset": "full", "recipe": "recipe.yaml", "settings": {"max_steps": 4}}
    tuned = train(**options, resume=True, out="runs/paused-tuning")
    assert load_record(tuned).validation["nll"] == pytest.approx(expected["tuning_at_4"], abs=1e-4)


@pytest.fixture
def retrained_gru(expected):
    source = Path("released_speakers/modeling_gru.py")  # training it anew takes the changelog's upgrade step
    source.write_text(source.read_text().replace("fit(", "init_from_data(").replace("memorize(", "store_training_set("))
    return train(recipe="released_speakers/gru.yaml", subset="full", out="again")


def test_a_users_speaker_with_the_released_hooks_loads_and_trains(expected, retrained_gru):
    assert Speaker.load("runs/gru", trust_remote_code=True).caption("query.jpg", "fear")[0].text == expected["gru"]
    assert Speaker.load(retrained_gru).caption("query.jpg", "fear")[0].text
    with pytest.raises(InputError, match="--overwrite"):  # its code may have been edited, so it is not just kept
        train(recipe="released_speakers/gru.yaml", subset="full", out=retrained_gru)


@pytest.mark.skipif(torch.__version__ < "2.14", reason="on an older torch, the release itself trains to other weights")
def test_a_users_speaker_trains_to_the_weights_that_it_had(expected, retrained_gru):
    weights = (load_file(Path(run, "model.safetensors")) for run in (retrained_gru, "runs/gru"))
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
    assert Speaker.load(retrained_gru).caption("query.jpg", "fear")[0].text == expected["gru"]


@pytest.mark.parametrize("folder", ["v2/dataset", "v2/export"])
def test_a_dataset_of_format_2_has_its_rows_emotions_and_pictures(expected, folder):
    data, then = PreparedDataset(folder), expected["v2"]["dataset"]
    assert (data.fingerprint, data.emotions.as_dict()) == (then["fingerprint"], then["emotions"])
    assert {split: len(data.rows("full", split)) for split in data.splits("full")} == then["counts"]
    assert data.rows("full", "test").select(list(then["test"][0])).to_pylist() == then["test"]
    assert {open_image(data.folder / name).mode for name in data.paintings()["file_name"].to_pylist()} == {"RGB"}
    assert not data.from_artemis


def test_an_index_of_format_2_finds_what_it_found(expected):
    found = find_opposites("v2/index", "v2/query.png", sentiment="positive", count=3)
    assert [match.painting_id for match in found.results] == expected["v2"]["opposites"]


@pytest.mark.parametrize("name", ["lm", "vlm"])
def test_a_language_model_of_the_last_release_writes_what_it_wrote(expected, name):
    speaker = Speaker.load(f"v2/runs/{name}", float32=True)
    assert speaker.caption("v2/query.png", "fear")[0].text == expected["v2"]["captions"][name]


def test_a_run_that_the_last_release_paused_ends_as_it_did_there(expected):
    options = {"dataset": "v2/dataset", "language": "de", "settings": {"trackers": []}, "out": "v2/runs/paused"}
    with pytest.raises(InputError, match="unfinished run"):
        train(**options)
    record, then = load_record(train(**options, resume=True)), expected["v2"]["paused"]
    assert (record.run["steps"], record.validation["nll"]) == (then["steps"], pytest.approx(then["nll"], abs=1e-4))
    assert record.recipe["precision"] == record.recipe["encoder"]["precision"] == "float32"


def test_the_classifier_and_the_index_answer_as_they_did(expected):
    probabilities = ImageClassifier.load("classifiers/image-emotion").predict("query.jpg")[0]
    assert probabilities.tolist() == pytest.approx(expected["probabilities"], abs=1e-4)
    found = find_opposites("index", "new.png", sentiment="positive", count=3)
    assert [match.painting_id for match in found.results] == expected["opposites"]


@pytest.mark.parametrize("kind", ["label", "contrast", "compare"])
def test_a_study_keeps_its_answers_and_takes_more(expected, kind):
    study = Study(f"studies/{kind}")
    export_study(study, "before.csv", unreviewed=True)
    now, then = Path("before.csv").read_text("utf-8"), expected["exports"][kind]
    assert list(csv.reader(now.splitlines())) == list(csv.reader(then.splitlines()))  # every text is now quoted
    task = study.lease("fourth")
    answer = {"emotion": task.emotions[0], "explanation": "The light on the water moves me."}
    assert task.image.is_file() and study.submit("fourth", task.token, choice=None if kind == "label" else 1, **answer)
    assert export_study(study, "after.csv", unreviewed=True) == 3


@pytest.mark.parametrize(
    ("file", "read"),
    [
        ("artemis_v2/artemis-dataset.json", PreparedDataset),
        ("runs/sat/config.json", Speaker.load),
        ("runs/sat/training.json", load_record),
        ("runs/vlm/speaker.json", Speaker.load),
        ("classifiers/image-emotion/config.json", ImageClassifier.load),
        ("classifiers/image-emotion/classifier.json", load_classifier_record),
        ("index/artemis-index.json", Index),
        ("studies/label/study.sqlite", Study),
    ],
)
def test_a_newer_format_is_refused_whatever_else_has_changed(expected, file, read):
    path = Path(file)
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.executescript("DROP TABLE settings; PRAGMA user_version = 99")
    else:
        kept = {key: value for key, value in json.loads(path.read_text()).items() if key == "model_type"}
        path.write_text(json.dumps(kept | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade artemis-hf"):
        read(path.parent)
