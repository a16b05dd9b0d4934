import json
import math
import re
from collections import Counter

import numpy as np
import pytest
import spacy
from transformers import pipeline

from artemis_hf.contrast import analyze
from artemis_hf.contrast.bias import Tagger, fine_emotion_statistics, neighbourhood_statistics, vote_statistics


def votes(*rows):
    """From each painting's awe, fear and "something else"."""
    return np.array([[0, awe, 0, 0, 0, 0, fear, 0, other] for awe, fear, other in rows])


def on_a_circle(angles):
    return np.stack([np.cos(angles), np.sin(angles)], 1)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A spaCy pipeline that knows a few words."""
    nlp, folder = spacy.blank("en"), tmp_path_factory.mktemp("tagger")
    ruler = nlp.add_pipe("attribute_ruler")
    for word, tag in {"sky": "NOUN", "me": "PRON", "dark": "ADJ", "in": "ADP", "is": "AUX", "scares": "VERB"}.items():
        ruler.add([[{"LOWER": word}]], {"POS": tag})
    ruler.add([[{"LOWER": "venus"}]], {"POS": "PROPN"})
    ruler.add([[{"LOWER": "something"}]], {"POS": "PRON", "TAG": "NN"})
    nlp.to_disk(folder)
    return str(folder)


def test_vote_statistics():
    found = vote_statistics(votes((3, 0, 7), (4, 0, 6), (1, 4, 0), (0, 0, 5)))
    assert found["sentiments"] == pytest.approx({"positive": 8 / 30, "negative": 4 / 30, "neither": 18 / 30})
    assert found["biased_paintings"] == {"total": 2, "positive": 1, "negative": 1}  # 0.3 itself is not biased
    assert found["single_sentiment_paintings"] == {"total": 2, "positive": 2, "negative": 0}


def test_same_sentiment_share():
    found = neighbourhood_statistics(votes((2, 0, 0), (1, 0, 1), (1, 1, 0), (0, 3, 0)), on_a_circle([0, 0.1, 0.3, 1]))
    assert found["same_sentiment"] == pytest.approx({"2": (1 / 2 + 1 / 2 + 0) / 3, "3": (1 / 3 + 1 / 3 + 0) / 3})
    assert (found["chance"], found["entropy"]) == (pytest.approx(2 / 9), None)
    assert neighbourhood_statistics(votes((1, 0, 0)), on_a_circle([0]))["same_sentiment"] == {}


def test_entropy_pools_the_neighbours_votes():
    angles = np.concatenate([np.linspace(0, 0.2, 21), np.linspace(2, 2.2, 21)])
    found = neighbourhood_statistics(votes(*[(5, 0, 0)] * 21, *[(1, 1, 1)] * 21), on_a_circle(angles))
    assert found["entropy"] == pytest.approx((0 + math.log(3) / math.log(9)) / 2)


def test_parts_of_speech(tagger):
    count = Tagger(tagger)
    expected = {"words": 5, "nouns": 1, "pronouns": 0.5, "adjectives": 1, "adpositions": 0.5, "verbs": 1}
    assert count.summary(count(["The sky  is dark, and scares me!", "In dark sky."])) == expected
    assert count(["Something scares Venus"]).tolist() == [[3, 2, 0, 0, 0, 1]]


def test_fine_emotions_equal_numpy_and_a_constant_label_has_no_correlation():
    probabilities = np.random.default_rng(0).dirichlet([1, 2, 3], 50)
    found = fine_emotion_statistics(np.c_[probabilities, np.zeros(50)], "abcd")
    assert np.array(found["correlation"])[:3, :3].astype(float) == pytest.approx(np.corrcoef(probabilities.T), abs=1e-4)
    assert found["correlation"][3] == [None] * 4


def test_the_whole_report(tiny, tagger, cli, tmp_path):
    classifier = str(tiny.classifier("text-emotion"))
    options = ("--encoder", tiny.vit, "--tagger", tagger, "--classifier", classifier)
    status, out, _ = cli("analyze", tiny.dataset, "--out", tmp_path, "--json", *options)
    summary = json.loads(out)
    assert status == 0 and summary == json.loads((tmp_path / "analysis.json").read_text())
    assert list(summary["subsets"]) == ["artemis", "contrastive", "combined", "full"]
    rows = [
        row for split in tiny.data.splits("contrastive") for row in tiny.data.rows("contrastive", split).to_pylist()
    ]
    found, sides = summary["subsets"]["contrastive"], Counter(row["sentiment"] for row in rows)
    assert found["sentiments"]["negative"] == sides["negative"] / len(rows)
    heard = pipeline("text-classification", model=classifier, top_k=None)([row["utterance"] for row in rows])
    fear = np.mean([item["score"] for row in heard for item in row if item["label"] == "fear"])
    assert found["goemotions"]["histogram"]["fear"] == pytest.approx(fear, abs=1e-5)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="([^;"]*)', page) == ["data:image/svg+xml"] * 4 and "Synthetic gallery" in page


def test_missing_models_leave_notes_and_the_rest_runs(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("artemis_hf.contrast.analysis.TAGGER", "en_absent")
    monkeypatch.chdir(tmp_path)
    summary = analyze(tiny.dataset, "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert summary["models"] == {} and summary["subsets"]["full"]["paintings"] == 24
    assert all(fix in page for fix in ("spacy download", "train-classifier goemotions", "while online"))


def test_the_real_sample(real_sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = analyze(real_sample, max_captions=10)["subsets"]["full"]
    assert [round(100 * share, 1) for share in found["sentiments"].values()] == [61.8, 24.9, 13.3]
    assert found["biased_paintings"]["total"] == 3689
