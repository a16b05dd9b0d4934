import numpy as np
import pytest

from artemis_hf.errors import InputError
from artemis_hf.metrics import Statistics, bootstrap_intervals, ngram_statistics, paired_test


def mean_of(scores, key="score"):
    return Statistics.mean(key, np.array(scores, dtype=float))


def test_the_interval_of_a_mean_matches_the_normal_one():
    scores = np.random.default_rng(0).normal(size=400)
    margin = 1.96 * scores.std() / 20
    interval = bootstrap_intervals(mean_of(scores), range(400), samples=4000)["score"]
    assert interval == pytest.approx((scores.mean() - margin, scores.mean() + margin), abs=0.1 * margin)


@pytest.mark.parametrize(("paintings", "samples"), [(1, 3), (7, 1000), (589, 1000), (70_001, 3)])
def test_the_interval_is_that_of_samples_drawn_one_by_one(paintings, samples):
    scores, rng = np.sqrt(range(paintings)), np.random.default_rng(5)
    means = [scores[rng.integers(paintings, size=paintings)].mean() for _ in range(samples)]
    interval = bootstrap_intervals(mean_of(scores), range(paintings), samples=samples, seed=5)["score"]
    assert interval == pytest.approx(np.percentile(means, [2.5, 97.5]), rel=1e-12)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_no_items_have_no_interval():
    assert np.isnan(bootstrap_intervals(mean_of([]), [])["score"]).all()


def test_repeating_a_paintings_items_does_not_narrow_the_interval():
    scores = np.random.default_rng(0).random(30)
    once = bootstrap_intervals(mean_of(scores), range(30))["score"]
    assert bootstrap_intervals(mean_of(scores.repeat(9)), np.arange(30).repeat(9))["score"] == pytest.approx(once)


def test_resampling_sums_corpus_statistics_rather_than_item_scores(stored, items):
    intervals = bootstrap_intervals(ngram_statistics(*items, ["bleu"]), ["one painting"] * len(items[0]))
    assert intervals["bleu_4"] == pytest.approx([stored["scores"]["bleu_4"][0]] * 2)


def test_the_seed_decides_the_interval():
    first, again, other = (bootstrap_intervals(mean_of(np.sqrt(range(20))), range(20), seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(("groups", "exact"), [([0, 1, 2, 3], 2 / 16), ([0, 0, 1, 1], 2 / 4)])
def test_the_p_value_approaches_the_exact_sign_test(groups, exact):
    p = paired_test(mean_of([1, 1, 1, 1]), mean_of([0, 0, 0, 0]), groups, samples=5000)["score"]
    assert p == pytest.approx(exact, abs=0.02)


def test_a_system_does_not_differ_from_itself(items):
    statistics = ngram_statistics(*items, ["bleu", "cider"])
    assert set(paired_test(statistics, statistics, range(len(statistics))).values()) == {1}


def test_joined_statistics_keep_each_score():
    assert (mean_of([1, 0], "a") | mean_of([3, 5], "b")).scores() == {"a": 0.5, "b": 4}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bootstrap_intervals(mean_of([1, 2]), [0]), "`groups`"),
        (lambda: bootstrap_intervals(mean_of([1]), [0], samples=0), "at least 1"),
        (lambda: paired_test(mean_of([1]), mean_of([1, 2]), [0]), "same items"),
        (lambda: paired_test(mean_of([1]), mean_of([1], "other"), [0]), "same items and metrics"),
        (lambda: mean_of([1]) | mean_of([1, 2], "other"), "1 and 2 items"),
        (lambda: mean_of([1]) | mean_of([1]), "Both sides hold score"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
