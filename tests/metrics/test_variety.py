import pytest

from artemis_hf.errors import InputError
from artemis_hf.metrics import diversity

CAPTIONS = ["The sky looks like fire.", "the sky looks like FIRE", "Her eyes are kind!", ""]


def test_counts_ignore_case_and_punctuation():
    assert diversity(CAPTIONS) == {"distinct": 3 / 4, "vocabulary": 9, "length": 14 / 4, "similes": 2 / 4}


def test_novelty_is_measured_against_distinct_training_captions():
    scores = diversity(CAPTIONS, ["her eyes are kind", "Her eyes are kind.", "The grey sky is like lead."])
    assert (scores["novel"], scores["max_lcs"], scores["mean_lcs"]) == (3 / 4, (3 + 3 + 4) / 4, (3 + 3 + 4) / 8)


def test_sampling_does_not_depend_on_the_order_of_the_captions():
    captions = [" ".join(f"w{digit}" for digit in str(number * 7)) for number in range(900)]
    assert diversity(captions, captions[:20]) == diversity(captions[::-1], captions[:20])


@pytest.mark.parametrize(("training", "message"), [([], "is empty"), ("a dog", "bare string")])
def test_bad_training_captions_are_named(training, message):
    with pytest.raises(InputError, match=message):
        diversity(CAPTIONS, training)
