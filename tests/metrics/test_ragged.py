import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.metrics.corpus import sort_with_labels


@given(st.lists(st.tuples(st.integers(0, 3) | st.integers(2**55, 2**63 - 1), st.integers(0, 300))))
def test_sorting_holds_for_keys_too_large_to_share_a_word_with_their_labels(pairs):
    keys, labels = sort_with_labels(*np.array(pairs, dtype=np.int64).reshape(-1, 2).T.copy())
    assert list(zip(keys.tolist(), labels.tolist(), strict=True)) == sorted(pairs)
