import os

import numpy as np
import pytest

from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.metrics import alignment_statistics


def echo(texts):
    return texts


def test_the_majority_rule_counts_only_untied_halves():
    votes = [
        ["fear", "fear", "awe", "anger"],
        ["awe", "awe", "awe", "fear"],
        ["fear", "fear", "awe", "awe"],
        ["fear", "fear", "awe", "anger", "sadness"],
    ]
    statistics = alignment_statistics(["fear"] * 4, ["fear", "fear", "fear", "awe"], votes, classifier=echo)
    assert statistics.scores() == {"emotion_heard": 0.75, "emotional_alignment": 0.5}
    np.testing.assert_array_equal(statistics.item_scores()["emotional_alignment"], [1, 0, np.nan, np.nan])


def test_alignment_is_absent_when_no_item_has_a_majority():
    assert alignment_statistics(["awe"], ["awe"], [["fear", "awe"]], classifier=echo).scores() == {"emotion_heard": 1}


@pytest.mark.parametrize(
    "answer",
    [
        ["Fear"],
        np.array([6]),
        [{"label": "fear", "score": 0.9}],
        [[{"label": "awe", "score": 0.1}, {"label": "fear", "score": 0.9}]],
    ],
)
def test_a_classifier_may_answer_with_names_ids_or_pipeline_output(answer):
    statistics = alignment_statistics(["boo", "boo"], ["fear", "awe"], classifier=lambda texts: answer)
    assert statistics.item_scores()["emotion_heard"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("emotions", "classifier", "message"),
    [
        (None, echo, "no emotion to compare with"),
        (["fear"], None, "`classifier` is None"),
        (["fear"], lambda texts: ["LABEL_0"], "Map its labels"),
        (["fear"], lambda texts: "fear", "bare string"),
        (["fear"], lambda texts: [], "0 labels for 1 texts"),
    ],
)
def test_bad_input_is_named(emotions, classifier, message):
    with pytest.raises(InputError, match=message):
        alignment_statistics(["fear"], emotions, classifier=classifier)


def test_a_classifier_is_loaded_from_its_folder(tmp_path):
    from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

    vocabulary = {token: index for index, token in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"])}
    BertTokenizer(vocab=vocabulary, model_max_length=16).save_pretrained(tmp_path)
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForSequenceClassification(BertConfig(vocab_size=5, id2label=dict(enumerate(EMOTIONS)), **sizes))
    model.classifier.bias.data[EMOTIONS.index("fear")] = 100
    model.save_pretrained(tmp_path)

    statistics = alignment_statistics(["boo " * 600, ""], ["fear", "awe"], classifier=str(tmp_path))
    assert statistics.item_scores()["emotion_heard"].tolist() == [1, 0]
    model.classifier.bias.data[EMOTIONS.index("awe")] = 200
    config = (tmp_path / "config.json").stat()
    model.save_pretrained(tmp_path)
    os.utime(tmp_path / "config.json", ns=(config.st_atime_ns, config.st_mtime_ns))
    assert alignment_statistics(["boo"], ["awe"], classifier=str(tmp_path)).scores() == {"emotion_heard": 1}
    with pytest.raises(InputError, match="Cannot load the text classifier"):
        alignment_statistics(["boo"], ["fear"], classifier=str(tmp_path / "absent"))
