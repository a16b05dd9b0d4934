import json
import shutil

import pytest
import torch
from torch.nn import functional
from transformers import AutoModel, AutoProcessor

from artemis_hf.captioning import Speaker
from artemis_hf.errors import InputError
from artemis_hf.models import SatConfig, SatModel
from artemis_hf.models.generation_speaker import NoEchoLogitsProcessor
from artemis_hf.models.modeling_encoder import Standardizer
from artemis_hf.models.modeling_m2 import attend


def test_attention_for_bf16_training_equals_the_stock_one():
    torch.manual_seed(0)
    query, keys, values = (torch.randn(3, 2, rows, 8).bfloat16().requires_grad_() for rows in (5, 7, 7))
    visible = torch.arange(7) < torch.tensor([7, 3, 1]).view(3, 1, 1, 1)
    expected = functional.scaled_dot_product_attention(query.float(), keys.float(), values.float(), visible)
    torch.testing.assert_close(attend(query, keys, values, visible).float(), expected, atol=0.03, rtol=0)


def test_x_and_x_is_banned():
    scores = NoEchoLogitsProcessor(and_token_id=4)(torch.tensor([[1, 5, 4], [1, 4, 5]]), torch.zeros(2, 7))
    assert scores.isinf().nonzero().tolist() == [[0, 5]]


def test_standardising_leaves_padding_out():
    standardizer = Standardizer({"kind": "regions", "vectors": 2, "size": 1})
    features = torch.tensor([[[2.0], [0.0]], [[6.0], [0.0]]])
    standardizer.fit(features)
    assert standardizer(features).flatten().tolist() == [-1, 0, 1, 0]


def test_the_doubly_stochastic_loss_is_the_authors():
    torch.manual_seed(0)
    encoder = {"kind": "precomputed", "vectors": 4, "size": 6}
    model = SatModel(
        SatConfig(encoder=encoder, vocab_size=9, hidden_size=8, attention_size=8, attention_penalty=2)
    ).eval()
    ids = torch.tensor([[1, 5, 6, 7, 2]])
    output = model(ids, features=5 * torch.randn(1, 4, 6), labels=ids, output_attentions=True)
    received = output.attentions[0][0, :4].sum(0)  # four steps over four vectors: each should get 1
    torch.testing.assert_close(output.penalty, 2 * (1 - received).square().mean())
    assert output.penalty > 1e-3


def test_collapsing_repeats(tiny):
    model, processor = AutoModel.from_pretrained(tiny.speaker("m2")), AutoProcessor.from_pretrained(tiny.speaker("m2"))
    inputs = processor(images=tiny.images(1), text="awe")
    inputs["input_ids"] = torch.tensor([[1, 7, 7, 8, 7]])
    whole = model.generate(**inputs, max_new_tokens=2, min_new_tokens=2)[0].tolist()
    model.config.collapse_repeats = True
    assert model.generate(**inputs, max_new_tokens=2, min_new_tokens=2)[0].tolist() == [1, 7, 8, 7, *whole[5:], 0]


def test_images_and_emotions_must_pair_up(tiny):
    processor = AutoProcessor.from_pretrained(tiny.speaker("sat"))
    assert len(processor(images=tiny.images(1), text=["awe", "fear"])["pixel_values"]) == 2
    with pytest.raises(ValueError, match="do not pair up"):
        processor(images=tiny.images(3), text=["awe", "fear"])


def test_a_newer_format_is_refused(tiny, tmp_path):
    folder = shutil.copytree(tiny.speaker("sat"), tmp_path / "sat")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 2}))
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        Speaker.load(folder)
