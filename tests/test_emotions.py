"""The emotions."""

import pytest

from artemis_hf.emotions import EMOTIONS, emotional_score, parse_emotion, sentiment_of
from artemis_hf.errors import InputError


def test_emotions():
    assert [sentiment_of(name) for name in EMOTIONS] == ["positive"] * 4 + ["negative"] * 4 + ["neither"]
    assert parse_emotion(" Something_Else") == "something else"
    assert emotional_score([2, 0, 1, 0, 0, 0, 1, 0, 1]) == pytest.approx((3 - 1) / 5)
    with pytest.raises(InputError, match="Choose one of: amusement"):
        parse_emotion("joy")
