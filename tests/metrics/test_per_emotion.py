from statistics import fmean

import pytest

from artemis_hf.errors import InputError
from artemis_hf.metrics import per_emotion_scores, same_emotion_references

pytestmark = pytest.mark.filterwarnings("ignore::artemis_hf.metrics.DegenerateCiderWarning")


@pytest.mark.parametrize(
    ("pool", "drawn"),
    # What `random.seed(1); random.sample(...)` takes from the list repeated six times, three times, or once.
    [("", ""), ("a", "aaaaa"), ("ab", "abbaa"), ("abc", "cbcaa"), ("abcd", "cbbac"), ("abcdefg", "beacf")],
)
def test_five_references_are_drawn_by_the_authors_rule(pool, drawn):
    assert same_emotion_references(["x", *pool], ["awe", *["Fear"] * len(pool)], "fear") == list(drawn)


def test_each_emotion_is_a_corpus_of_its_own(coco, stored):
    emotions = ["awe"] * 8 + ["amusement"] * 4 + ["fear"] * 5
    rows = [[" ".join(text.lower().split()) for text in row] for row in stored["items"]]
    expected = {
        name: coco.coco_scores([row for row, label in zip(rows, emotions, strict=True) if label == name], meteor=False)
        for name in set(emotions)
    }
    predictions, references = [row[0] for row in rows], [row[1:] for row in rows]
    scores = per_emotion_scores(predictions, references, emotions, metrics=["bleu", "cider"], tokenizer="whitespace")
    assert list(scores) == ["bleu_1", "bleu_2", "bleu_3", "bleu_4", "cider"]
    for key, breakdown in scores.items():
        present = {name: expected[name][key][0] for name in expected}
        assert {name: score for name, score in breakdown["emotions"].items() if score is not None} == pytest.approx(
            present
        )
        assert breakdown["mean"] == pytest.approx(fmean(present.values()))
        assert breakdown["sentiments"] == pytest.approx(
            {"positive": fmean([present["awe"], present["amusement"]]), "negative": present["fear"], "neither": None}
        )


@pytest.mark.parametrize(("fear", "awe"), [("fear", "awe"), (6, 1)])
def test_references_of_other_emotions_do_not_count(fear, awe):
    references = [["dark woods", "tall peaks"]] * 2
    scores = per_emotion_scores(["tall peaks"] * 2, references, [fear, awe], [[fear, awe]] * 2, ["rouge_l"])["rouge_l"]
    assert (scores["emotions"]["fear"], scores["emotions"]["awe"], scores["emotions"]["anger"]) == (0, 1, None)
    assert scores["mean"] == 0.5


@pytest.mark.parametrize(
    ("emotions", "reference_emotions", "message"),
    [
        ("fear", None, "bare string"),
        (["joy"], None, "Unknown emotion 'joy'"),
        ([9], None, "Unknown emotion 9"),
        (["fear", "awe"], None, "1 predictions but 2"),
        (["fear"], [["fear", "awe"]], "Item 0: Got 1 references but 2"),
        (["fear"], [["awe"]], "Item 0 has no reference with its emotion"),
    ],
)
def test_bad_input_is_named(emotions, reference_emotions, message):
    with pytest.raises(InputError, match=message):
        per_emotion_scores(["a dog"], [["a dog"]], emotions, reference_emotions)
