"""The baseline of the speed benchmark does the same sums as our models."""

import copy
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from artemis_hf.emotions import EMOTIONS
from artemis_hf.features.encoders import precomputed_encoder
from artemis_hf.models import M2Model, SatModel

theirs = SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "authors_way.py"))
SEARCH = {"num_beams": 3, "min_new_tokens": 6, "max_new_tokens": 6}


def case(kind, **sizes):
    torch.manual_seed(0)
    encoder = precomputed_encoder(5, 8).description
    model = kind(kind.config_class(vocab_size=30, emotions=list(EMOTIONS), encoder=encoder, hidden_size=16, **sizes))
    ids = torch.randint(3, 30, (3, 7))
    labels = ids.masked_fill(torch.arange(7) >= torch.tensor([[3], [7], [5]]), -100)
    return (
        model.eval(),
        {"features": torch.randn(3, 5, 8), "emotion_ids": ids[:, 0] % 9},
        {"input_ids": ids, "labels": labels},
    )


@pytest.mark.parametrize(("kind", "loss"), [(SatModel, theirs.sat_loss), (M2Model, theirs.m2_loss)])
def test_the_loss_and_its_gradients(kind, loss):
    model, images, captions = case(kind)
    losses = loss(model, **images, **captions), model(**images, **captions, loss_only=True).loss
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(each, list(model.parameters())) for each in losses))


def test_sat_beam_search():
    model, images, _ = case(SatModel, beam_temperature=0.1)
    pairs = zip(images["features"].split(1), images["emotion_ids"].split(1), strict=True)
    assert torch.equal(
        torch.stack([theirs.sat_beam_search(model, *pair, 3, 6) for pair in pairs]), model.generate(**images, **SEARCH)
    )


def test_m2_beam_search():
    model, images, _ = case(M2Model)
    theirs.recompute_keys(slow := copy.deepcopy(model))
    assert torch.equal(slow.generate(**images, **SEARCH), model.generate(**images, **SEARCH))
