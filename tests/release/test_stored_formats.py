"""`format_v1.zip` holds tiny folders as the first release wrote them, and in `expected.json`, what they gave then.

`format_v1_extensions.zip` adds what builds on them: a user's own speaker, published metric scripts, and more runs.
Every later version must keep opening them, so they are never made again. Their data is the synthetic gallery.
"""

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
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.studies import Study, export_study
from artemis_hf.training.recipe import import_class, load_recipe
from artemis_hf.training.resuming import changed_settings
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


def test_a_users_speaker_with_the_released_hooks_loads_and_trains_as_it_did(expected):
    stored = Speaker.load("runs/gru", trust_remote_code=True)
    assert stored.caption("query.jpg", "fear")[0].text == expected["gru"]
    source = Path("released_speakers/modeling_gru.py")  # training it anew takes the changelog's upgrade step
    source.write_text(source.read_text().replace("fit(", "init_from_data(").replace("memorize(", "store_training_set("))
    again = train(recipe="released_speakers/gru.yaml", subset="full", out="again")
    assert Speaker.load(again).caption("query.jpg", "fear")[0].text
    if torch.__version__ < "2.14":  # the stored run's version. On 2.11 the release itself trains to other weights
        return
    torch.testing.assert_close(
        *(load_file(Path(run, "model.safetensors")) for run in (again, "runs/gru")), atol=1e-3, rtol=0
    )
    assert Speaker.load(again).caption("query.jpg", "fear")[0].text == expected["gru"]


def test_the_classifier_and_the_index_answer_as_they_did(expected):
    probabilities = ImageClassifier.load("classifiers/image-emotion").predict("query.jpg")[0]
    assert probabilities.tolist() == pytest.approx(expected["probabilities"], abs=1e-4)
    found = find_opposites("index", "new.png", sentiment="positive", count=3)
    assert [match.painting_id for match in found.results] == expected["opposites"]


@pytest.mark.parametrize("kind", ["label", "contrast", "compare"])
def test_a_study_keeps_its_answers_and_takes_more(expected, kind):
    study = Study(f"studies/{kind}")
    export_study(study, "before.csv", unreviewed=True)
    assert Path("before.csv").read_text("utf-8") == expected["exports"][kind]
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
