from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.data.contents import seeded_splits, select_subsets
from artemis_hf.errors import InputError


def test_shares_and_seed():
    ids = [f"Pop/{number}" for number in range(1000)]
    assert Counter(seeded_splits(ids, 1).values()) == {"train": 850, "validation": 50, "test": 100}
    assert seeded_splits(ids, 1) != seeded_splits(ids, 2)


@given(st.lists(st.text(max_size=4), unique=True, min_size=1, max_size=30), st.integers())
def test_order_does_not_matter_and_three_paintings_fill_all_splits(ids, seed):
    splits = seeded_splits(ids, seed)
    assert splits == seeded_splits(ids[::-1], seed)
    assert set(splits.values()) == ({"train", "validation", "test"} if len(ids) >= 3 else {"train"})


@given(st.lists(st.booleans(), min_size=2).filter(lambda rows: len(set(rows)) == 2), st.integers())
def test_combined(rows, seed):
    contrastive, v1 = sum(rows), len(rows) - sum(rows)
    combined = select_subsets(np.array(rows), seed, trim_combined=False)["combined"]
    assert Counter(np.array(rows)[combined].tolist()) == {True: contrastive, False: min(contrastive, v1)}
    trimmed = select_subsets(np.array(rows), seed, trim_combined=True)["combined"]
    assert trimmed.sum() == min(combined.sum(), v1)
    assert combined[trimmed].all()


def test_c40_takes_whole_paintings_with_41_v1_rows(files):
    files.paint("Pop/a", "Pop/b")
    rows = [("Pop", name, "awe", f"view {n}", count) for name, count in (("a", 41), ("b", 40)) for n in range(count)]
    v1 = files.table("v1.csv", "art_style,painting,emotion,utterance,repetition", rows)
    contrastive = files.contrastive(("Pop", "a", "fear", "x", "Pop", "b"), ("Pop", "b", "fear", "y", "Pop", "a"))
    files.prepare(v1, contrastive)
    placed = Counter((row["painting"], row["split"]) for row in files.rows())
    assert placed == {("a", "c40"): 42, ("b", "train"): 41}


@pytest.fixture
def four(files):
    files.paint(*(f"Pop/{name}" for name in "abcd"))
    return files.v1(*(("Pop", name, "awe", name) for name in "abcd"))


def test_splits_file(files, four):
    rows = [("Pop/a", "Val"), ("b.jpg", "rest"), ("Pop/c", "test"), ("Pop/c", "test"), ("Pop/unused", "train")]
    files.prepare(four, splits=files.table("splits.csv", "painting_id,split", rows))
    assert files.column("split") == ["validation", "c40", "test"]
    assert [(row["painting"], "no split in" in row["problem"]) for row in files.problems()] == [("Pop/d", True)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("Pop", "a", "train"), ("Pop", "a", "test")], r"line 3: Pop/a is in test, but in train at .*line 2"),
        ([("Pop", "a", "holdout")], "line 2: unknown split 'holdout'"),
        ([("Pop", "z", "train")], "no split in .* No row is usable"),
    ],
)
def test_bad_splits_file(files, four, rows, cause):
    with pytest.raises(InputError, match=cause):
        files.prepare(four, splits=files.table("splits.csv", "art_style,painting,split", rows))
