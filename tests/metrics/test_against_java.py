"""Live comparisons with pycocoevalcap. Our side runs with an empty PATH."""

import csv
import json
import random
import subprocess
from collections import defaultdict

import numpy as np
import pytest
from snowballstemmer.english_stemmer import EnglishStemmer

from artemis_hf.metrics import ngram_statistics, tokenize
from artemis_hf.metrics.meteor import load_lexicon, require_sources


def score(rows, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        return ngram_statistics([row[0] for row in rows], [row[1:] for row in rows], **options)


def assert_equal_from_tokens(tokens, expected):
    statistics = score(tokens, tokenizer="whitespace")
    for key, (corpus, items) in expected.items():
        assert statistics.scores()[key] == pytest.approx(corpus, abs=1e-9), key
        np.testing.assert_allclose(statistics.item_scores()[key], items, rtol=0, atol=1e-9, err_msg=key)


def test_the_stored_values_are_the_oracles(java, stored):
    live = java.record(stored)
    assert live["tokens"] == stored["tokens"]
    assert [row[2] for row in live["meteor"]] == pytest.approx([row[2] for row in stored["meteor"]], abs=1e-12)
    for key, values in stored["scores"].items():
        assert np.hstack(live["scores"][key]) == pytest.approx(np.hstack(values), abs=1e-12), key


def test_tokens_of_sentences_strewn_with_punctuation(java, stored):
    rng = random.Random(0)
    debris = [*".,;:!?'\"-()/&*#$%@_+=[]<>~`’“”…—é😀 \t", "...", "'s", "n't", " 3", "1/2", "U.S.", " I. ", ":)", "no."]
    captions = rng.choices([text for row in stored["items"] for text in row], k=3000)
    for index, text in enumerate(captions):
        for _ in range(3):
            cut = rng.randint(0, len(text))
            captions[index] = text = text[:cut] + rng.choice(debris) + text[cut:]
    assert tokenize(captions) == java.isolated_coco_tokens(captions)


def test_scores_of_sentences_with_many_rival_alignments(java):
    rng = random.Random(0)
    phrases = "a,the,is,are,of,in,it,looks like,seems,appears to be,man,men,guy,big,large,a lot of,many,u.s.,'s,a-b"
    rows = [
        [" ".join(rng.choices(phrases.split(","), k=rng.randint(1, 20))) for _ in range(rng.randint(2, 3))]
        for _ in range(400)
    ]
    assert_equal_from_tokens(rows, java.coco_scores(rows))


def test_stems_of_wordnet_words(java):
    jar = require_sources().jar
    lexicon = load_lexicon(jar)
    words = [word for word in (*lexicon.synsets, *lexicon.irregular) if "_" not in word]
    words += [word + ending for word in words[::20] for ending in ("s", "ed", "ing", "ly", "'s")]
    run = subprocess.run(
        ["java", "-cp", jar, "Stemmer", "en"], input="\n".join(words), capture_output=True, text=True, check=True
    )
    assert EnglishStemmer().stemWords(words) == [line.strip() for line in run.stdout.splitlines()]


def coco_captions(folder):
    items = json.loads((folder / "coco-captions/fakecap_with_refs.json").read_text(encoding="utf-8"))
    return [[item["caption"], *item["references"]] for item in items]


def artemis_sample(folder):
    """Each painting's first caption against its others."""
    paintings = defaultdict(list)
    for name in ("artemis_dataset_release_v0.csv", "Contrastive.csv"):
        with (folder / "artemis-sample" / name).open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                paintings[row["art_style"], row["painting"]].append(row["utterance"])
    return list(paintings.values())


def reddit_comments(folder):
    lines = (folder / "goemotions/test.tsv").read_text(encoding="utf-8").rstrip("\n").split("\n")
    texts = [line.split("\t")[0] for line in lines]
    return [texts[start : start + 6] for start in range(0, len(texts) - 5, 6)]


@pytest.mark.parametrize("read", [coco_captions, artemis_sample, reddit_comments])
def test_real_text(real_data, java, read):
    rows = read(real_data)
    tokens = java.coco_rows(rows)
    same = np.array(tokenize([text for row in rows for text in row])) == [text for row in tokens for text in row]
    assert same.mean() >= 0.999

    # The oracle is slow, so it scores a spread of the items here; benchmarks/metrics_agreement.py scores them all.
    every = 1 + len(rows) // 1500
    rows, tokens = rows[::every], tokens[::every]
    expected = java.coco_scores(tokens)
    assert_equal_from_tokens(tokens, expected)
    from_raw = score(rows)
    assert from_raw.scores() == pytest.approx({key: corpus for key, (corpus, _) in expected.items()}, abs=1e-4)
    assert np.mean(np.abs(from_raw.item_scores()["meteor"] - expected["meteor"][1]) <= 1e-3) >= 0.999
