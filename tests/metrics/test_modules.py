import re
from pathlib import Path

import evaluate
import pytest

from artemis_hf import metrics
from artemis_hf.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::artemis_hf.metrics.DegenerateCiderWarning")

NAMES = ["bleu", "rouge_l", "cider", "meteor", "per_emotion_cider", "specificity", "diversity", "emotional_alignment"]


class Lengths:
    """Short texts point one way and long ones another."""

    def encode(self, sentences):
        return [[len(text) < 6, len(text) >= 6] for text in sentences]


def feed_at_once(module, columns, **options):
    return module.compute(**columns, **options)


def feed_in_batches(module, columns, **options):
    for part in (slice(0, 1), slice(0, 0), slice(1, None)):
        module.add_batch(**{name: values[part] for name, values in columns.items()})
    return module.compute(**options)


def feed_one_by_one(module, columns, **options):
    singular = {"predictions": "prediction", "references": "reference"}
    for row in zip(*columns.values(), strict=True):
        module.add(**{singular.get(name, name): value for name, value in zip(columns, row, strict=True)})
    return module.compute(**options)


feeds = pytest.mark.parametrize("feed", [feed_at_once, feed_in_batches, feed_one_by_one])


@feeds
@pytest.mark.parametrize("name", metrics.NGRAM_METRICS)
def test_ngram_modules_give_the_stored_scores(request, stored, items, name, feed):
    if name == "meteor":
        request.getfixturevalue("coco")
    scores = feed(evaluate.load(metrics.path(name)), {"predictions": items[0], "references": items[1]}, per_item=True)
    expected = {key: values for key, values in stored["scores"].items() if key.startswith(name)}
    assert len(scores) == 2 * len(expected)
    for key, (corpus, per_item) in expected.items():
        assert scores[key] == pytest.approx(corpus)
        assert scores[f"{key}_per_item"] == pytest.approx(per_item)


@feeds
def test_modules_with_different_columns_and_options_combine(feed):
    combined = evaluate.combine([metrics.path(name) for name in NAMES if name != "meteor"])
    columns = {
        "predictions": ["fear", "awe"],
        "references": [["fear", "ouch"], ["a grand view"]],
        "emotions": ["fear", 1],
        "reference_emotions": [["anger", "fear"], ["awe"]],
        "paintings": [7, 8],
    }
    options = {"classifier": lambda texts: ["fear"] * len(texts), "neighbours": {7: [8], 8: [7]}, "model": Lengths()}
    scores = feed(combined, columns, metrics=["rouge_l"], training_captions=["awe"], **options)
    expected = {"rouge_l": 0.5, "per_emotion_rouge_l": 0, "specificity": 0.5, "novel": 0.5}
    expected |= {"emotion_heard": 0.5, "emotional_alignment": 0}
    assert {key: scores[key] for key in expected} == expected


@feeds
def test_an_optional_column_may_be_left_out(stored, items, feed):
    columns = {"predictions": items[0], "references": items[1], "emotions": ["awe"] * len(items[0])}
    scores = feed(metrics.load("per_emotion_cider"), columns)
    assert scores["per_emotion_cider"] == pytest.approx(stored["scores"]["cider"][0])
    assert scores["cider_by_emotion"]["awe"] == scores["cider_by_sentiment"]["positive"] == scores["per_emotion_cider"]
    assert scores["cider_by_emotion"]["fear"] is None


def test_options_reach_the_metrics(coco, stored, items):
    one = {"predictions": items[0][:1], "references": items[1][:1]}
    frequencies = metrics.DocumentFrequencies.from_references(items[1])
    cider = metrics.load("cider").compute(**one, document_frequencies=frequencies)
    assert cider["cider"] == pytest.approx(stored["scores"]["cider"][1][0])
    meteor = metrics.load("meteor").compute(predictions=items[0], references=items[1], meteor_average="sentence")
    assert meteor["meteor"] == pytest.approx(sum(stored["scores"]["meteor"][1]) / len(items[0]))
    rouge = metrics.load("rouge_l").compute(predictions=["Dog"], references=[["dog"]], tokenizer="whitespace")
    assert rouge == {"rouge_l": 0}


@pytest.mark.parametrize("name", NAMES)
def test_the_example_on_the_card_runs_and_its_keys_are_documented(request, name):
    if name == "meteor":
        request.getfixturevalue("coco")
    card = Path(metrics.path(name), "README.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    names = {"offline": Lengths()}
    exec(example.replace("neighbours=", "model=offline, neighbours="), names)
    assert names["metric"].name == name
    assert all(f"`{key}`" in card for key in names["scores"].keys() - {"bleu_2", "bleu_3"})


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("bleu", {"predictions": "ab", "references": [["a"], ["b"]]}, "bare string"),
        ("bleu", {"predictions": ["a", "b"], "references": [["a"]]}, "2 predictions but 1"),
        ("bleu", {"predictions": ["a", "b"], "references": [["a"], []]}, "Item 1 has no references"),
        ("bleu", {"predictions": ["a", 3], "references": [["a"], ["3"]]}, r"`predictions\[1\]` is 3"),
        ("bleu", {"predictions": ["a"]}, "needs `references`"),
        ("bleu", {"predictions": ["a"], "references": [["a"]], "tokeniser": "ptb"}, "no option `tokeniser`"),
        ("bleu", {"predictions": [], "references": []}, "nothing to score"),
        ("bleu", {}, "nothing to score"),
        ("per_emotion_cider", {"predictions": ["a"], "references": [["a"]]}, "needs `emotions`"),
        ("emotional_alignment", {"predictions": ["a"], "emotions": ["awe"]}, "or pass `classifier`"),
        (
            "specificity",
            {"predictions": ["a", "b"], "references": [["a"], ["b"]], "paintings": [1, 1], "neighbours": {}},
            "differ in their references",
        ),
        ("spice", {}, "Unknown metric 'spice'. Choose from: bleu, cider"),
    ],
)
def test_bad_input_is_named(name, arguments, message):
    with pytest.raises(InputError, match=message):
        metrics.load(name).compute(**arguments)


def test_a_refused_call_loses_nothing_and_a_module_can_be_used_again():
    module = metrics.load("rouge_l", keep_in_memory=True)
    module.add(prediction="a dog", reference=["a dog"])
    with pytest.raises(InputError, match="not text"):
        module.add(prediction="a cat", reference=[None])
    with pytest.raises(InputError, match="pass options to `compute`"):
        module.add_batch(predictions=["a cat"], references=[["a dog"]], per_item=True)
    assert module.compute(predictions=["cow"], references=[["hen"]]) == {"rouge_l": 0.5}
    assert module.compute(predictions=["cow"], references=[["hen"]]) == {"rouge_l": 0}


def test_an_optional_column_must_come_with_every_batch_or_none():
    module = metrics.load("per_emotion_cider")
    module.add(prediction="a", reference=["a"], emotions="awe")
    module.add(prediction="a", reference=["a"], emotions="awe", reference_emotions=["awe"])
    with pytest.raises(InputError, match="Only some items"):
        module.compute()
