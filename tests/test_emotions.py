"""The emotions."""

import pytest

from artemis_hf.emotions import ARTEMIS_EMOTIONS, EMOTIONS
from artemis_hf.errors import InputError


def test_emotions():
    assert [ARTEMIS_EMOTIONS.sentiment(name) for name in EMOTIONS] == ["positive"] * 4 + ["negative"] * 4 + ["neither"]
    assert ARTEMIS_EMOTIONS.parse(" Something_Else") == "something else"
    assert ARTEMIS_EMOTIONS.score([2, 0, 1, 0, 0, 0, 1, 0, 1]) == pytest.approx((3 - 1) / 5)
    with pytest.raises(InputError, match="Choose one of: amusement"):
        ARTEMIS_EMOTIONS.parse("joy")
