import math
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf import __version__
from artemis_hf.errors import InputError
from artemis_hf.metrics import DegenerateCiderWarning, DocumentFrequencies, ngram_statistics, signature

WITHOUT_METEOR = ["bleu", "rouge_l", "cider"]

# Few words and few sentences, so that n-grams, captions and whole reference sets repeat.
sentences = st.lists(st.sampled_from("abcd"), max_size=7).map(" ".join)
reference_sets = st.lists(sentences, min_size=1, max_size=3).filter(any)
corpora = st.lists(reference_sets, min_size=1, max_size=4).flatmap(
    lambda sets: st.lists(st.tuples(sentences, st.sampled_from(sets)), min_size=1, max_size=8)
)
few_items = pytest.mark.filterwarnings("ignore::artemis_hf.metrics.DegenerateCiderWarning")


def assert_scores(statistics, expected):
    for key, score in statistics.scores().items():
        assert score == pytest.approx(expected[key][0], abs=1e-12), key
        assert statistics.item_scores()[key] == pytest.approx(expected[key][1], abs=1e-12), key


@pytest.mark.parametrize(
    ("metric", "keys"),
    [("bleu", ["bleu_1", "bleu_2", "bleu_3", "bleu_4"]), ("rouge_l", ["rouge_l"]), ("cider", ["cider"])],
)
def test_scores_equal_the_stored_ones(stored, items, metric, keys):
    statistics = ngram_statistics(*items, [metric])
    assert list(statistics.scores()) == keys
    assert_scores(statistics, stored["scores"])


@few_items
@given(corpus=corpora)
def test_generated_corpora_score_as_in_pycocoevalcap(coco, corpus):
    statistics = ngram_statistics(*zip(*corpus, strict=True), WITHOUT_METEOR)
    assert_scores(statistics, coco.coco_scores([[text, *row] for text, row in corpus], meteor=False))


@few_items
@given(corpora)
def test_fixed_frequencies_give_an_item_alone_the_score_it_has_in_their_corpus(corpus):
    predictions, references = zip(*corpus, strict=True)
    frequencies = DocumentFrequencies.from_references(references)
    alone = [
        ngram_statistics([text], [row], ["cider"], document_frequencies=frequencies).scores()["cider"]
        for text, row in corpus
    ]
    assert alone == pytest.approx(ngram_statistics(predictions, references, ["cider"]).item_scores()["cider"])


def test_unseen_words_weigh_as_if_seen_once():
    frequencies = DocumentFrequencies.from_references([[f"sky w{n}"] for n in range(5)] + [[f"w{n}"] for n in range(5)])
    score = ngram_statistics(["sky comet"], [["comet moth"]], ["cider"], document_frequencies=frequencies).scores()
    common, rare = math.log(10 / 5), math.log(10)
    unigram_cosine = rare**2 / (math.hypot(common, rare) * math.hypot(rare, rare))
    assert score["cider"] == pytest.approx(10 * unigram_cosine / 4)


def test_cider_warns_when_all_items_share_their_references():
    with pytest.warns(DegenerateCiderWarning, match="1 distinct"):
        assert ngram_statistics(["a dog"] * 50, [["a dog"]] * 50, ["cider"]).scores() == {"cider": 0}


@pytest.mark.filterwarnings("error")
def test_cider_with_fixed_frequencies_does_not_warn(items):
    frequencies = DocumentFrequencies.from_references(items[1])
    statistics = ngram_statistics(
        ["one two six ten"], [["one two six ten"]], ["cider"], document_frequencies=frequencies
    )
    assert statistics.scores()["cider"] == pytest.approx(10)


@few_items
def test_a_corpus_without_a_word_scores_as_in_coco():
    scores = ngram_statistics(["", "?"], [[""], ["..."]], WITHOUT_METEOR).scores()
    assert scores == {"bleu_1": 0, "bleu_2": 0, "bleu_3": 0, "bleu_4": 0, "rouge_l": 1, "cider": 0}


def test_arrays_and_tuples_count_as_lists(stored, items):
    assert_scores(ngram_statistics(np.array(items[0]), tuple(map(tuple, items[1])), WITHOUT_METEOR), stored["scores"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predictions": "a dog"}, "`predictions` must be a list, not the bare string"),
        ({"predictions": [None]}, r"`predictions\[0\]` is None"),
        ({"predictions": [], "references": []}, "nothing to score"),
        ({"references": {0: ["a dog"]}}, "not dict"),
        ({"references": [["a"], ["b"]]}, "1 predictions but 2 entries"),
        ({"references": [[]]}, "Item 0 has no references"),
        ({"references": [["a", 3]]}, r"`references\[0\]\[1\]` is 3"),
        ({"metrics": "bleu"}, "bare string"),
        ({"metrics": []}, "No metric"),
        ({"metrics": ["spice"]}, "Unknown metric 'spice'"),
        ({"tokenizer": "spacy"}, "Unknown tokenizer"),
        ({"meteor_average": "macro"}, "Unknown METEOR average"),
        ({"document_frequencies": {}}, "from_references"),
    ],
)
def test_bad_input_is_named_in_one_line(change, message):
    with pytest.raises(InputError, match=message) as error:
        ngram_statistics(**{"predictions": ["a dog"], "references": [["a dog"]], "metrics": ["bleu"]} | change)
    assert "\n" not in str(error.value)


def test_frequencies_must_come_from_references_and_the_same_tokenizer(items):
    with pytest.raises(InputError, match="list is empty"):
        DocumentFrequencies.from_references([])
    frequencies = DocumentFrequencies.from_references(items[1], "whitespace")
    with pytest.raises(InputError, match="same one for both"):
        ngram_statistics(*items, ["cider"], document_frequencies=frequencies)


def test_signature_ends_with_the_version():
    assert signature(protocol="default", tokenizer="ptb") == f"protocol:default|tokenizer:ptb|version:{__version__}"


def test_scoring_needs_no_program_on_path_and_no_heavy_library():
    program = (
        "import sys, artemis_hf.metrics as m; m.path('bleu');"
        f"m.ngram_statistics(['a dog'], [['a dog']], {WITHOUT_METEOR});"
        "print(sorted({'torch', 'evaluate', 'numba', 'pyarrow', 'datasets'} & sys.modules.keys()))"
    )
    run = subprocess.run([sys.executable, "-c", program], env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert run.stdout == "[]\n", run.stderr
