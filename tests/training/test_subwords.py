import random

import pytest
from tiny_language_models import byte_pair_tokenizer
from transformers import AutoTokenizer

from artemis_hf.training.lm import cut_tokenizer


def random_texts(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices("aabbcde  '.é山水😀", k=rng.randint(1, 30))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_it_cuts_its_texts_as_the_whole_tokenizer_does_and_spells_any_other(seed):
    whole, texts = byte_pair_tokenizer(random_texts(seed, 300)), random_texts(seed + 100, 10)
    cut, origins = cut_tokenizer(whole, texts)
    assert len(origins) == len(cut) < len(whole)
    for text in texts:
        start, *ids, end = cut(text).input_ids
        assert [origins[token] for token in ids] == whole(text).input_ids
        assert (whole.decode(origins[start]), origins[end]) == ("\n", whole.eos_token_id)
    for text in [*random_texts(seed + 200, 50), "Žluťoučký <eos> <|end|>"]:
        assert cut.decode(cut(text).input_ids, skip_special_tokens=True) == text


def test_a_tokenizer_of_another_kind_is_refused(tiny):
    with pytest.raises(ValueError, match="byte-pair"):
        cut_tokenizer(AutoTokenizer.from_pretrained(tiny.bert), ["a sky"])
