import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from launching import run_python
from safetensors.torch import load_file
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForImageClassification,
    AutoTokenizer,
    SiglipConfig,
    SiglipImageProcessor,
    SiglipModel,
    pipeline,
)

from artemis_hf import metrics
from artemis_hf.classification import ImageClassifier
from artemis_hf.classification.examples import (
    GOEMOTIONS_LABELS,
    best_thresholds,
    multi_label_scores,
    read_goemotions,
    single_label_scores,
)
from artemis_hf.classification.tasks import TASKS, load_classifier_recipe
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.evaluation import evaluate


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["default", "paper"])
def test_every_recipe_loads(task, name):
    assert load_classifier_recipe(task, name, {}).select_by in TASKS[task].choices


def test_an_image_classifier_without_a_prior_starts_with_even_shares(tiny):
    model = AutoModelForImageClassification.from_pretrained(tiny.classifier("image-emotion"), prior=None)
    pixels = torch.rand(4, 3, 32, 32)
    model.fit(model.encoder(pixels))
    assert model(pixels).logits.softmax(1).flatten().tolist() == pytest.approx([1 / 9] * 36)


def test_the_image_classifier_learns_the_votes_and_runs_without_this_package(tiny, tmp_path):
    folder = tiny.classifier("image-emotion")
    history = json.loads((folder / "classifier.json").read_text())["run"]["history"]
    assert len(history) == 40
    ours = ImageClassifier.load(folder).predict(tiny.files())
    votes = np.array(tiny.data.paintings("train")["emotion_counts"].to_pylist())
    shares = votes / votes.sum(1, keepdims=True)
    assert (shares * np.log(ours)).sum() > (shares * np.log(shares.mean(0) + 1e-9)).sum()

    program = """
import json, sys
sys.modules["artemis_hf"] = None
from transformers import pipeline
print(json.dumps(pipeline("image-classification", model=sys.argv[1], trust_remote_code=True)(sys.argv[2], top_k=9)))
"""
    printed = run_python("-c", program, folder, tiny.files()[0])
    piped = {row["label"]: row["score"] for row in json.loads(printed)}
    assert [piped[name] for name in EMOTIONS] == pytest.approx(ours[0], abs=1e-5)


def test_a_tuned_encoder_changes(tiny, tmp_path):
    tiny.train_classifier(
        "image-emotion", tmp_path, {"encoder.tune": True, "min_steps": 0, "epochs": 1, "batch_size": 4}
    )
    key = "encoder.backbone.embeddings.patch_embeddings.projection.weight"
    tuned, frozen = (load_file(folder / "model.safetensors") for folder in (tmp_path, tiny.classifier("image-emotion")))
    assert not torch.equal(tuned[key], frozen[key])


def test_the_sentiment_score_discounts_the_prior(tiny):
    classifier = ImageClassifier.load(tiny.classifier("image-emotion"))
    classifier.model.config.prior = [0.15] * 4 + [0.05] * 4 + [0.2]
    rows = np.array([classifier.model.config.prior, [0.5, 0, 0, 0, 0.5, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0, 0]])
    assert classifier.scores(rows) == pytest.approx([0, -0.5, 1])


def test_zero_shot_equals_siglip_itself(tiny, tmp_path, monkeypatch):
    tokenizer, images = AutoTokenizer.from_pretrained(tiny.bert), SiglipImageProcessor(size={"height": 32, "width": 32})
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": len(tokenizer), "bos_token_id": 2, "eos_token_id": 2, "pad_token_id": 0}
    torch.manual_seed(0)
    model = SiglipModel(
        SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 32, "patch_size": 8})
    ).eval()
    model.logit_scale.data.fill_(4)
    for part in (model, tokenizer, images):
        part.save_pretrained(tmp_path)
    words = [word for word in sorted(tokenizer.vocab) if word.isalpha()]
    monkeypatch.setattr(
        "artemis_hf.captioning.classifier._ADJECTIVES",
        {name: [word] for name, word in zip(EMOTIONS, words, strict=False)},
    )
    prompts = [f"a painting that evokes {name}" for name in EMOTIONS] + [f"a {word} painting" for word in words[:9]]

    ids = tokenizer(prompts, padding="max_length", max_length=64, return_tensors="pt").input_ids
    stock = model(ids, images(tiny.images(3), return_tensors="pt").pixel_values)
    logits = stock.logits_per_image - model.logit_bias
    between = (logits[:, :9] + logits[:, 9:]) / (stock.text_embeds[:9] + stock.text_embeds[9:]).norm(dim=1)
    expected = (between + torch.tensor([0.4] * 4 + [0] * 5)).softmax(1)
    classifier = ImageClassifier.load(tmp_path)
    assert classifier.name.endswith("(zero-shot)")
    assert classifier.predict(tiny.images(3)) == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_caption_predicts_the_emotion_and_says_so(tiny, cli, tmp_path, monkeypatch):
    files, folder = tiny.files()[:6], tiny.classifier("image-emotion")
    likeliest = [EMOTIONS[row] for row in ImageClassifier.load(folder).predict(files).argmax(1)]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").symlink_to(folder.parent)
    command = ("caption", *files, "--model", tiny.speaker("sat"))
    status, out, error = cli(*command, "--json", "--out", "captions.csv")
    rows = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and "predicted by image-emotion" in error
    assert [(row["image"], row["emotion"], row["predicted"]) for row in rows] == [
        (str(path), emotion, True) for path, emotion in zip(files, likeliest, strict=True)
    ]
    assert f"\t{likeliest[0]}\t{rows[0]['caption']}\n" in cli(*command, "--emotion", likeliest[0])[1]
    assert "0 new captions, 6 old" in cli(*command, "--out", "captions.csv")[2]


def test_the_text_classifier_reports_what_the_pipeline_gives_and_becomes_the_judge(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="train-classifier text-emotion"):
        metrics.alignment_statistics(["a calm sea"], ["awe"])
    record = tiny.train_classifier("text-emotion", None, {"min_steps": 200}, test=True)
    rows = tiny.data.rows("full", "test")
    texts, emotions = rows["utterance"].to_pylist(), [EMOTIONS[index] for index in rows["emotion"].to_pylist()]
    heard = [row["label"] for row in pipeline("text-classification", model="runs/text-emotion")(texts)]
    accuracy = np.mean(np.array(heard) == np.array(emotions))
    assert record["scores"]["test"]["accuracy"] == pytest.approx(accuracy) and accuracy > 0.5
    assert metrics.alignment_statistics(texts, emotions).scores()["emotion_heard"] == pytest.approx(accuracy)
    summary = evaluate(tiny.speaker("sat"), tiny.dataset, metrics=["emotional_alignment"])
    assert "text-emotion" in summary["models"][0]["signature"]
    assert "synthetic gallery" in (tmp_path / "runs/text-emotion/README.md").read_text()


@pytest.mark.parametrize("task", ["image-emotion", "text-emotion"])
def test_a_finished_classifier_is_tested_without_training_it_again(tiny, tmp_path, task):
    short = {"min_steps": 4, "epochs": 1}
    expected = tiny.train_classifier(task, tmp_path / "at-once", short, test=True)["scores"]
    tiny.train_classifier(task, tmp_path / "later", short)
    written = (tmp_path / "later" / "model.safetensors").stat().st_mtime_ns
    assert tiny.train_classifier(task, tmp_path / "later", short, test=True)["scores"] == expected
    assert json.loads((tmp_path / "later" / "classifier.json").read_text())["scores"] == expected
    assert (tmp_path / "later" / "model.safetensors").stat().st_mtime_ns == written


def test_a_resumed_run_equals_an_unbroken_one(tiny, tmp_path):
    short = {"min_steps": 12}
    tiny.train_classifier("text-emotion", tmp_path / "whole", short)
    tiny.train_classifier("text-emotion", tmp_path / "parts", short | {"max_steps": 5})
    tiny.train_classifier("text-emotion", tmp_path / "parts", short, resume=True)
    whole, parts = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "parts"))
    assert all(torch.equal(whole[key], parts[key]) for key in whole)
    with pytest.raises(InputError, match="other settings"):
        tiny.train_classifier("text-emotion", tmp_path / "parts", short | {"seed": 1}, resume=True)


def test_goemotions_learns_several_labels_and_keeps_its_thresholds(tiny, tmp_path):
    words = [word for word in sorted(AutoTokenizer.from_pretrained(tiny.bert).vocab) if word.isalpha()][:4]
    pairs = [(first, second) for first in range(4) for second in range(first, 4)]
    lines = "".join(f"{words[a]} {words[b]}\t{','.join(map(str, {a, b}))}\tid\n" for a, b in pairs)
    for name in ("train", "dev", "test"):
        (tmp_path / f"{name}.tsv").write_text(lines)
    gentle = {"min_steps": 300, "learning_rate": 5e-3, "encoder.learning_rate": 2e-3}
    record = tiny.train_classifier("goemotions", tmp_path / "model", gentle, dataset=tmp_path, test=True)
    assert record["scores"]["test"]["macro_f1"] == pytest.approx(4 / 28)
    classify = pipeline("text-classification", model=str(tmp_path / "model"), top_k=None)
    thresholds = dict(zip(GOEMOTIONS_LABELS, classify.model.config.thresholds, strict=True))
    said = {row["label"] for row in classify([f"{words[0]} {words[2]}"])[0] if row["score"] >= thresholds[row["label"]]}
    assert said == {"admiration", "anger"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_goemotions_files_as_people_save_them(tmp_path, encoding):
    content = 'text\tlabels\tid\r\n"So ""fine"", café"\t2,27\ta\r\n\r\nOK\t0\tb'
    (tmp_path / "train.tsv").write_bytes(content.encode(encoding))
    texts, labels = read_goemotions(tmp_path, "train")
    assert texts == ['So "fine", café', "OK"] and np.argwhere(labels).tolist() == [[0, 2], [0, 27], [1, 0]]


@pytest.mark.parametrize(("content", "cause"), [("a\t1\nb\t28", "line 2"), ("a,1", "too few cells"), ("", "empty")])
def test_a_bad_goemotions_file_is_named(tmp_path, content, cause):
    (tmp_path / "train.tsv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_goemotions(tmp_path, "train")


def test_the_goemotions_labels_are_the_published_ones(real_data):
    assert list(GOEMOTIONS_LABELS) == (real_data / "goemotions" / "emotions.txt").read_text().split()
    assert len(read_goemotions(real_data / "goemotions", "test")[0]) == 5427


@given(st.integers(0, 10_000))
def test_macro_f1_equals_scikit_learn_and_thresholds_beat_a_half(seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random((30, 4)) < 0.2).astype(np.float32)
    logits = torch.from_numpy(labels + rng.normal(-1, 1, labels.shape)).float()
    plain = multi_label_scores(logits, labels, [0.5] * 4)["macro_f1"]
    assert plain == pytest.approx(f1_score(labels, logits.numpy() >= 0, average="macro", zero_division=0))
    assert multi_label_scores(logits, labels, best_thresholds(logits, labels))["macro_f1"] >= plain


def test_accuracy_counts_only_untied_majorities():
    votes = np.array([[3, 1, 1], [2, 2, 0], [2, 1, 1], [2, 2, 1], [0, 5, 0]], dtype=np.float32)
    scores = single_label_scores(torch.tensor([[1.0, 0, 0]] * 5), votes)
    assert (scores["items"], scores["accuracy"]) == (3, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        ("text-emotion", {"encoder.pretrained": False}),
        ("goemotions", {"dropout": 0.2}),
        ("image-emotion", {"max_tokens": 9}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(task, setting):
    with pytest.raises(InputError, match=f"no use for `{next(iter(setting))}`"):
        load_classifier_recipe(task, "default", setting)
