import pytest
from hypothesis import given
from hypothesis import strategies as st

from artemis_hf.errors import InputError
from artemis_hf.metrics import tokenize


def test_tokens_equal_the_stored_ones(stored):
    assert dict(zip(stored["tokens"], tokenize(list(stored["tokens"])), strict=True)) == stored["tokens"]


def test_whitespace_tokenizer_changes_only_spacing():
    assert tokenize(["  It's  A\tdog. ", ""], "whitespace") == ["It's A dog.", ""]


@given(st.lists(st.text(st.characters(), max_size=30), max_size=4))
def test_any_text_gives_one_line_that_does_not_depend_on_the_others(captions):
    lines = tokenize(captions)
    assert lines == [tokenize([caption])[0] for caption in captions]
    assert not any("\n" in line or "  " in line for line in lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("a dog",), "bare string"), (([None],), r"captions\[0\]"), ((["a dog"], "spacy"), "ptb, whitespace")],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        tokenize(*arguments)


@pytest.mark.parametrize("tokenizer", ["ptb", "whitespace", "13a", "intl", "char", "none", "intl-words"])
def test_an_accent_is_the_same_in_any_unicode_form(tokenizer):
    composed, decomposed = tokenize(["un caf\u00e9 \ud55c", "un cafe\u0301 \u1112\u1161\u11ab"], tokenizer)
    assert composed == decomposed and "\u00e9" in composed
