from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from artemis_hf.contrast import choose_candidates
from artemis_hf.errors import InputError
from artemis_hf.features import search
from artemis_hf.features.search import Search


@given(
    seed=st.integers(0, 10_000),
    size=st.integers(1, 60),
    copies=st.sampled_from([0, 2, 25]),
    count=st.integers(1, 70),
    distance=st.sampled_from(["cosine", "euclidean"]),
    block=st.sampled_from([1, 500, 2**25]),
    masked=st.booleans(),
)
def test_search_equals_brute_force(seed, size, copies, count, distance, block, masked):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(size, 16)) * rng.uniform(0.5, 3, (size, 1))
    vectors = np.concatenate([vectors, vectors[:1] + rng.normal(0, 1e-3, (copies, 16))])
    allowed = rng.random(len(vectors)) < 0.6 if masked else np.ones(len(vectors), bool)
    distances, cosines = cdist(vectors, vectors, distance), 1 - cdist(vectors, vectors, "cosine")
    pictures = rng.integers(0, 6, len(vectors)) if seed % 2 else np.arange(len(vectors))  # equal ones are copies
    sketches = rng.integers(0, 256, (len(vectors) + 6, 64, 3), dtype=np.uint8)[pictures]
    finder = Search(vectors, distance, duplicate_similarity=0.99, sketches=sketches)
    with mock.patch.object(search, "_BLOCK_VALUES", block):
        found = finder.around(np.arange(len(vectors)), count, allowed if masked else None)
    results = [*zip(range(len(vectors)), found.rows, found.similarities, strict=True)]
    new = finder.near(vectors[0], count, allowed, sketches[0])
    for query, rows, similarities in [*results, (0, new.rows[0], new.similarities[0])]:
        eligible = allowed & (cosines[query] < 0.99) & (pictures != pictures[query])
        expected = np.sort(distances[query][eligible])[:count]
        real = rows[: len(expected)]
        assert (rows[len(expected) :] == -1).all() and eligible[real].all() and len(set(real)) == len(real)
        np.testing.assert_allclose(distances[query][real], expected, atol=1e-4)
        np.testing.assert_allclose(similarities[: len(expected)], cosines[query][real], atol=1e-4)


@given(seed=st.integers(0, 10_000), size=st.sampled_from([1, 2, 13, 30, 130]))
def test_candidates_follow_the_paper(seed, size):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.choice(1000, size, replace=False)) * 0.003
    scores = rng.integers(-10, 11, size) / 10
    candidates = choose_candidates(Search(np.stack([np.cos(angles), np.sin(angles)], 1)), scores)
    assert list(candidates) == [row for row in range(size) if abs(scores[row]) > 0.3]
    for row, chosen in candidates.items():
        gaps = np.abs(angles - angles[row]).round(6)
        pool = sorted(set(range(size)) - {row}, key=gaps.__getitem__)[:100]
        assert gaps[chosen[:12]].tolist() == gaps[pool[:12]].tolist() and len(set(chosen)) == len(chosen)
        if size <= 101 or np.sum(gaps == gaps[pool[-1]]) == 1:  # a tie at the pool's edge can go either way
            same = [other for other in pool if other not in chosen[:12] and scores[other] * scores[row] > 0]
            expected = sorted((-abs(scores[other]), gaps[other]) for other in same)[:12]
            assert [(-abs(scores[other]), gaps[other]) for other in chosen[12:]] == expected
            assert set(chosen[12:]) <= set(same)


def test_counts_and_threshold_are_options():
    angles = np.array([0, 0.1, 0.25, 0.45, 0.7, 1.0])
    finder = Search(np.stack([np.cos(angles), np.sin(angles)], 1))
    scores = np.array([-0.9, 0.2, -0.1, 0.6, -0.5, -0.8])
    assert choose_candidates(finder, scores, threshold=0.85, pool=4, nearest=1, strongest=3) == {0: [1, 4, 2]}
    assert choose_candidates(finder, scores, threshold=0.95) == {}
    with pytest.raises(InputError, match="below 1"):
        choose_candidates(finder, scores, threshold=30)
