import gzip
import sys
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.errors import InputError
from artemis_hf.metrics import meteor_available, ngram_statistics
from artemis_hf.metrics.corpus import Encoded
from artemis_hf.metrics.meteor import load_lexicon, load_paraphrases


def meteor(predictions, references, **options):
    return ngram_statistics(predictions, references, ["meteor"], **options)


def test_scores_equal_the_stored_ones_without_java(coco, stored, items, monkeypatch):
    monkeypatch.setenv("PATH", "")
    corpus, sentences = stored["scores"]["meteor"]
    statistics = meteor(*items)
    assert statistics.scores()["meteor"] == pytest.approx(corpus, abs=1e-12)
    assert statistics.item_scores()["meteor"] == pytest.approx(sentences, abs=1e-12)
    assert meteor(*items, meteor_average="sentence").scores()["meteor"] == pytest.approx(fmean(sentences), abs=1e-12)


def test_each_matcher_and_the_normalisation_equal_the_stored_scores(coco, stored):
    predictions, references, expected = zip(*stored["meteor"], strict=True)
    scores = meteor(predictions, [[text] for text in references], tokenizer="whitespace").item_scores()["meteor"]
    assert scores == pytest.approx(expected, abs=1e-12)


def test_the_published_formula_on_a_worked_example(coco):
    precision, recall = (0.25 + 0.75 + 0.6 * 0.75) / 1.75, (0.25 + 0.75 + 0.6 * 0.75) / 2.5
    expected = precision * recall / (0.85 * precision + 0.15 * recall) * (1 - 0.6 * (2 / 3) ** 0.2)
    assert meteor(["the heron wades"], [["the purple heron wading"]]).scores()["meteor"] == pytest.approx(expected)


def test_a_corpus_without_a_word_scores_zero(coco):
    assert meteor([""], [["..."]]).scores() == {"meteor": 0}


@given(
    prediction=st.text(st.characters(), max_size=30), references=st.lists(st.text(max_size=30), min_size=1, max_size=3)
)
def test_an_item_scores_what_its_best_reference_does(coco, prediction, references):
    rows = [references, *([text] for text in references)]
    together, *alone = meteor([prediction] * len(rows), rows).item_scores()["meteor"]
    assert 0 <= together == max(alone) <= 1


@pytest.mark.parametrize(("said", "wanted"), [("a " * 5000, "a " * 5000), ("big " * 2000, "large " * 1500)], ids="ab")
def test_thousands_of_repeats_are_refused_before_the_search(coco, said, wanted):
    with pytest.raises(InputError, match=r"cannot align a caption that has '\w+' \d,000 times"):
        meteor([said], [[wanted] * 5])


def test_a_long_text_and_a_loop_against_short_references_are_scored(coco):
    text = " ".join(f"w{number}" for number in range(1500))
    assert meteor([text, "a " * 5000], [[text], ["the sky"] * 5]).item_scores()["meteor"] == pytest.approx([1, 0])


def test_missing_tables_are_an_error_that_says_how_to_get_them(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    assert not meteor_available()
    with pytest.raises(InputError, match=r"pip install 'artemis-hf\[meteor\]'"):
        meteor(["a dog"], [["a dog"]])


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("ARTEMIS_HF_CACHE", str(tmp_path / "cache"))
    source = tmp_path / "table.gz"
    source.write_bytes(gzip.compress(b"0.5\nat dusk\nlate\n0.1\nlate\ntardy\n"))
    return source


def paraphrases_of_at_dusk(source):
    sentences = Encoded.of([["at", "dusk"], ["late"], ["early"]])
    phrases, targets = load_paraphrases.__wrapped__(source).find(sentences.vocabulary, sentences.words)
    words = dict(zip(phrases[2:, 0].tolist(), ["late", "early"], strict=True))
    return [words[phrase] for phrase in targets.take(phrases[:1, 1]).values]


def test_the_cache_is_reused_repaired_and_follows_its_source(table, tmp_path):
    assert paraphrases_of_at_dusk(table) == ["late"]
    (cached,) = (tmp_path / "cache/meteor").iterdir()
    inode = cached.stat().st_ino
    assert paraphrases_of_at_dusk(table) == ["late"]
    assert cached.stat().st_ino == inode

    for damaged in (cached.read_bytes()[:-40], b"", b"not an archive"):
        cached.write_bytes(damaged)
        assert paraphrases_of_at_dusk(table) == ["late"]

    table.write_bytes(gzip.compress(b"0.5\nat dusk\nearly\n"))
    assert paraphrases_of_at_dusk(table) == ["early"]


def test_a_cache_that_cannot_be_written_is_named(table, monkeypatch):
    monkeypatch.setenv("ARTEMIS_HF_CACHE", str(table))
    with pytest.raises(InputError, match="ARTEMIS_HF_CACHE"):
        paraphrases_of_at_dusk(table)


@pytest.mark.parametrize("read", [paraphrases_of_at_dusk, load_lexicon])
def test_damaged_tables_ask_for_a_reinstall(table, read):
    table.write_bytes(table.read_bytes()[:20])
    with pytest.raises(InputError, match="force-reinstall"):
        read(table)
