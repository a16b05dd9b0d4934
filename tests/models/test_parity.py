"""Against the outputs of the authors' own code, for tiny models with random weights."""

import pytest
import torch
from authors_models import m2_logits, sat_logits
from safetensors.torch import load_file

from artemis_hf.emotions import EMOTIONS
from artemis_hf.hub.official import m2_settings, m2_weights, sat_settings, sat_weights
from artemis_hf.models import M2Config, M2Model, SatConfig, SatModel

CLOSE = {"atol": 1e-5, "rtol": 0}


@pytest.fixture
def case(real_data, request):
    tensors = load_file(real_data / "official-parity" / f"{request.param}.safetensors")
    weights = {key.removeprefix("weights."): tensor for key, tensor in tensors.items() if key.startswith("weights.")}
    _, vectors, size = tensors["features"].shape
    return tensors, weights, {"encoder": {"kind": "precomputed", "vectors": vectors, "size": size}, "vocab_size": 40}


def loaded(model, weights):
    assert model.load_state_dict(weights, strict=False) == (["standardizer.mean", "standardizer.spread"], [])
    return model.eval()


@pytest.mark.parametrize("case", ["sat"], indirect=True)
def test_sat(case):
    tensors, weights, settings = case
    features, ids, emotions = tensors["features"], tensors["input_ids"], tensors["emotion"]
    model = loaded(
        SatModel(SatConfig(**settings, **sat_settings(weights), emotions=list(EMOTIONS))), sat_weights(weights)
    )
    output = model(ids, features=features, emotion_ids=emotions, output_attentions=True)
    torch.testing.assert_close(output.logits, tensors["logits"], **CLOSE)
    torch.testing.assert_close(output.attentions[0], tensors["attention"], **CLOSE)
    torch.testing.assert_close(sat_logits(weights, features, ids, emotions), tensors["logits"], **CLOSE)


@pytest.mark.parametrize("case", ["m2"], indirect=True)
def test_m2(case):
    tensors, weights, settings = case
    features, ids = tensors["features"], tensors["input_ids"]
    model = loaded(M2Model(M2Config(**settings, **m2_settings(weights), num_attention_heads=4)), m2_weights(weights))
    for gradients in (True, False):  # training and inference use different attention kernels
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(
                model(ids, features=features).logits.log_softmax(-1), tensors["log_probs"], **CLOSE
            )
    torch.testing.assert_close(m2_logits(weights, features, ids, 4).log_softmax(-1), tensors["log_probs"], **CLOSE)
