"""Our beam search against the stock one."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from artemis_hf.features.encoders import precomputed_encoder
from artemis_hf.models import M2Model, SatModel

SEARCHES = st.fixed_dictionaries(
    {"num_beams": st.integers(2, 4), "max_new_tokens": st.integers(3, 12)},
    optional={
        "length_penalty": st.sampled_from([0.0, 1.0, 2.0, -1.0]),
        "early_stopping": st.sampled_from([True, False, "never"]),
        "num_return_sequences": st.just(2),
        "min_new_tokens": st.integers(1, 3),
        "no_repeat_ngram_size": st.just(2),
        "repetition_penalty": st.just(1.3),
        "suppress_tokens": st.just([0, 1, 3]),
        "eos_token_id": st.just([2, 4]),
        "input_ids": st.just(torch.tensor([[1, 7]] * 6)),
    },
)


def speaker(kind, seed, guided):
    """Its captions end at many lengths."""
    torch.manual_seed(seed)
    config = {"vocab_size": 14, "hidden_size": 16, "emotions": ["a", "b"], "and_token_id": 5, "beam_temperature": 0.5}
    config |= {"emotion_scale": 1.5, "image_scale": 2, "plausibility": 0.4} if guided else {}
    small = {"attention_size": 8} if kind is SatModel else {"intermediate_size": 8, "num_hidden_layers": 1}
    model = kind(kind.config_class(encoder=precomputed_encoder(3, 8).description, **config, **small)).eval()
    model.lm_head.weight.data *= 30 if kind is SatModel else 1
    return model.double(), {"features": 3 * torch.randn(6, 3, 8), "emotion_ids": torch.arange(6) % 2}


@settings(max_examples=60)
@given(st.sampled_from([SatModel, M2Model]), st.integers(0, 99), st.booleans(), SEARCHES)
def test_the_captions_are_the_stock_searchs(kind, seed, guided, search):
    model, images = speaker(kind, seed, guided)
    stock = model.generate(**images, **search, return_dict_in_generate=True).sequences
    assert model.generate(**images, **search).tolist() == stock.tolist()


@pytest.mark.parametrize(
    ("options", "shrinks"), [({}, True), ({"prefix_allowed_tokens_fn": lambda *_: range(14)}, False)]
)
def test_settled_images_leave_the_batch_unless_an_option_counts_on_their_rows(options, shrinks):
    (model, images), rows = speaker(SatModel, 0, guided=False), []
    model.lm_head.bias.data[2] += 3
    model.word_embedding.register_forward_hook(lambda module, args, output: rows.append(output.shape[1]))
    model.generate(**images, num_beams=2, max_new_tokens=20, **options)
    assert (rows[-1] < rows[1] == 12) == shrinks
