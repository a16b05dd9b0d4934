import math

import numpy as np
import pytest
import torch

from artemis_hf.captioning import Speaker
from artemis_hf.data import prepare
from artemis_hf.errors import InputError
from artemis_hf.evaluation import evaluate
from artemis_hf.training.batching import Piece
from artemis_hf.training.examples import Captions
from artemis_hf.training.objectives import CiderReward, EmotionReward, SelfCritical
from artemis_hf.training.recipe import SelfCriticalRecipe
from artemis_hf.workflows import train


@pytest.mark.parametrize(("name", "sample"), [("sat", True), ("m2", False)])
def test_it_raises_cider(tiny, tmp_path, name, sample):
    data = tmp_path / "data"  # with no validation split, the last weights are kept
    rows = [f"{row['art_style']},{row['painting']},train" for row in tiny.data.paintings("train").to_pylist()]
    (tmp_path / "splits.csv").write_text("\n".join(["art_style,painting,split", *rows]))
    prepare(tiny.gallery.csvs, tiny.gallery.images, data, splits=tmp_path / "splits.csv")
    start = tiny.train(name, tmp_path / "start", {"epochs": 8})
    settings = {
        "epochs": 60,
        "batch_size": 999,
        "learning_rate": 3e-3,
        "warmup_steps": 0,
    }
    settings |= {"precision": "float32", "trackers": [], "self_critical": {"sample": sample, "emotion_reward": 0.1}}
    options = {"recipe": "self-critical", "init_from": start, "settings": settings, "out": tmp_path / "tuned"}
    before, after = evaluate(
        [start, train(None, data, subset="full", **options)], data, split="train", metrics=["cider"]
    )["models"]
    assert after["scores"]["cider"] > 1.1 * before["scores"]["cider"]


def test_the_loss_is_the_advantage_times_the_mean_log_probability(tiny, monkeypatch):
    speaker = Speaker.load(tiny.speaker("sat"))
    model, processor, image = speaker.model, speaker.processor, tiny.images(1)
    model.config.emotion_dropout = model.config.image_dropout = 0
    texts = [
        tiny.data.rows("full", "train")["utterance"][0].as_py(),
        *(f"other words number {index}" for index in range(11)),
    ]
    captions = Captions([str(index) for index in range(12)], [1] * 12, texts)
    objective = SelfCritical(captions, model, processor.tokenizer, SelfCriticalRecipe(candidates=2))
    candidates = [texts[0], "zeppelin"]  # a perfect caption, worth 10, and one worth nothing
    ids = processor(image, "awe", candidates)["input_ids"]
    monkeypatch.setattr(model, "generate", lambda **_: ids.masked_fill(ids == 0, 2))  # beams pad with the end token
    good, bad = (model(**processor(image, "awe", text)).token_loss for text in candidates)
    loss = objective(model, Piece(np.array([0]), dict(processor(image, "awe")), 1.0, 1.0))
    torch.testing.assert_close(loss, (5 * good - 5 * bad) / 2)


def test_the_reward_counts_the_end_token():
    texts = ["a calm blue lake", *(f"other words number {index}" for index in range(11))]
    reward = CiderReward(Captions([str(index) for index in range(12)], [0] * 12, texts))
    finished, cut = reward(["0", "0"], [["a", "calm", "blue", "lake", "<eos>"], ["a", "calm", "blue", "lake"]])
    # The end token is in every document, so alone it weighs nothing; its longer n-grams are lost.
    overlap = (1 + math.sqrt(3 / 4) + math.sqrt(2 / 3) + math.sqrt(1 / 2)) / 4
    assert (finished, cut) == pytest.approx((10, 10 * overlap * math.exp(-1 / 72)))


def test_the_emotion_reward_is_the_chance_of_the_asked_emotion_and_ignores_repeats():
    reward = EmotionReward(Captions(["a", "b", "c"], [2, 6, 6], ["calm", "dark", "dark"]))
    calm, dark = 1.3 / 1.6, 0.3 / 2.6  # P("calm" | emotion), with 0.3 added to each count
    found = reward([2, 6, 2, 2], [["calm"], ["calm"], ["calm", "calm"], ["zeppelin"]])
    assert found == pytest.approx([calm / (calm + dark), dark / (calm + dark), calm / (calm + dark), 0.5])


def test_self_critical_training_needs_a_start(tiny, tmp_path):
    with pytest.raises(InputError, match="second stage"):
        train("sat", tiny.dataset, recipe="self-critical", out=tmp_path / "sat")
