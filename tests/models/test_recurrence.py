"""SAT's fused loop against autograd's way through the plain one."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from artemis_hf.features.encoders import precomputed_encoder
from artemis_hf.models import SatConfig, SatModel


def gradients(fused, per_image=1, dtype=torch.float64, autocast=False, **config):
    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "word_size": 5, "hidden_size": 6, "attention_size": 7, "emotions": ["a", "b"]}
    model = SatModel(SatConfig(encoder=precomputed_encoder(4, 8).description, **sizes, **config)).to(dtype).train()
    if not fused:
        model._has_plain_layers = lambda: False
    features, ids = torch.randn(3, 4, 8, dtype=dtype, requires_grad=True), torch.randint(20, (3 * per_image, 6))
    with torch.autocast("cpu", enabled=autocast):
        output = model(ids, features=features, emotion_ids=torch.tensor([0, 1, 1]), labels=ids, use_cache=True)
    loss = output.loss + sum(state.square().sum() for state in output.cache.tensors)
    return loss, *torch.autograd.grad(loss, [features, *model.parameters()])


@settings(max_examples=16)
@given(st.integers(1, 2), st.booleans(), st.booleans(), st.sampled_from([0, 0.3]))
def test_the_loss_and_every_gradient_are_equal(per_image, deep_output, recurrent_dropout, dropout):
    config = {"deep_output": deep_output, "recurrent_dropout": recurrent_dropout, "dropout": dropout}
    torch.testing.assert_close(*(gradients(fused, per_image, **config) for fused in (True, False)), atol=1e-6, rtol=0)


def test_bf16_is_near_float32():
    rough, exact = (
        torch.cat([each.flatten() for each in gradients(low, dtype=torch.float32, autocast=low)])
        for low in (True, False)
    )
    assert (rough - exact).norm() < 0.05 * exact[1:].norm()
