"""The fast path: int8 against float32, and what a checkpoint records."""

import copy
import json
import shutil

import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel, SiglipVisionConfig, SiglipVisionModel, ViTImageProcessor

from artemis_hf.cache import DiskCache
from artemis_hf.captioning import Speaker, caption_files
from artemis_hf.data import open_image
from artemis_hf.errors import InputError
from artemis_hf.features.encoders import Int8Linear, load_encoder
from artemis_hf.features.extraction import cached_features, stored_images
from artemis_hf.models.modeling_precision import PRECISIONS, EncoderCopy, fast_dtype, nearest_dtype

CPU = torch.device("cpu")
AUTO = {"precision": "auto", "epochs": 1}
pytestmark = pytest.mark.skipif(nearest_dtype(torch.int8, CPU) != torch.int8, reason="int8 needs an x86 CPU")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ARTEMIS_HF_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("siglip")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}
    SiglipVisionModel(SiglipVisionConfig(image_size=32, patch_size=8, **sizes)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return str(folder)


def recorded(folder):
    return json.loads((folder / "config.json").read_bytes())["encoder"].get("precision")


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 70), st.booleans(), st.sampled_from([0, 1e-3, 1e4]))
def test_an_int8_layer_is_within_its_rounding_whatever_the_other_vectors(inputs, outputs, bias, outlier):
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(inputs, outputs, bias).requires_grad_(False), torch.randn(2, 3, inputs)
    rows[0, 0] *= outlier
    weight_step, row_step = linear.weight.abs().amax(1) / 63, rows.abs().amax(-1, keepdim=True) / 127
    bound = (rows.abs() + row_step).sum(-1, keepdim=True) * weight_step + row_step * linear.weight.abs().sum(1)
    assert ((Int8Linear(linear)(rows) - linear(rows)).abs() <= bound / 2 + 1e-6).all()


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_features_are_near_float32_alike_in_any_batch_and_follow_the_weights(siglip, precision):
    encoder, pixels = load_encoder(siglip).module.requires_grad_(False), torch.randn(11, 3, 32, 32)
    exact = encoder(pixels)
    encoder.description["precision"] = precision
    features = encoder(pixels)
    assert (features - exact).norm() < 0.03 * exact.norm()
    if nearest_dtype(PRECISIONS[precision], CPU) != torch.float32:
        assert not torch.equal(features, exact)
        assert torch.equal(torch.cat([encoder(image) for image in pixels.split(1)]), features)
    torch.testing.assert_close(encoder.requires_grad_(True)(pixels), exact)
    encoder.load_state_dict({name: 2 * weight for name, weight in encoder.state_dict().items()})
    doubled = encoder(pixels)
    assert (encoder.requires_grad_(False)(pixels) - doubled).norm() < 0.1 * doubled.norm()


@pytest.mark.parametrize("precision", ["int8", "bf16"])
@pytest.mark.parametrize(
    "edit",
    [
        lambda weight, encoder: weight.data[-1, -1].add_(1),
        lambda weight, encoder: weight.data[1:].copy_(weight[1:].flip(0)),
        lambda weight, encoder: weight.data[:, 1:].copy_(weight[:, 1:].flip(1)),
        lambda weight, encoder: encoder.description.update(grid_size=1),
    ],
)
def test_an_edited_encoder_is_not_served_stale(siglip, precision, edit):
    encoder, pixels = load_encoder(siglip).module.requires_grad_(False), torch.randn(2, 3, 32, 32)
    encoder.description["precision"] = precision
    before = encoder(pixels)
    edit(next(weight for name, weight in encoder.named_parameters() if name.endswith("fc1.weight")), encoder)
    after = encoder(pixels)
    assert not torch.equal(after, before) and torch.equal(after, copy.deepcopy(encoder)(pixels))


def test_saved_code_without_the_package_does_without_int8(siglip, monkeypatch):
    monkeypatch.setattr(EncoderCopy, "convert_to_int8", None)
    encoder, pixels = load_encoder(siglip).module.requires_grad_(False), torch.randn(2, 3, 32, 32)
    exact = encoder(pixels)
    encoder.description["precision"] = "int8"
    assert (encoder(pixels) - exact).norm() < 0.03 * exact.norm()


def test_a_speaker_captions_from_the_very_features_that_it_was_trained_on(tiny, siglip, tmp_path):
    folder = tiny.train("sat", tmp_path / "run", AUTO | {"encoder.name": siglip})
    assert recorded(folder) == "int8"
    (cache,) = (DiskCache(path) for path in (tmp_path / "cache" / "features").iterdir())
    image = next(image for image in stored_images(tiny.data).values() if image.sha256 in cache)
    trained_on, speaker = torch.from_numpy(cache.get([image.sha256])).float(), Speaker.load(folder)
    pixels = speaker.processor.pixels(open_image(image.path))["pixel_values"]
    assert torch.equal(AutoModel.from_pretrained(folder).encoder(pixels), trained_on)
    assert not torch.equal(Speaker.load(folder, float32=True).model.encoder(pixels), trained_on)

    child = tiny.train("sat", tmp_path / "child", AUTO | {"encoder.name": siglip}, init_from=folder)
    assert recorded(child) == "int8"


def test_a_speaker_that_records_no_precision_keeps_float32_unless_it_is_asked(tiny, siglip, tmp_path):
    folder = tiny.train("sat", tmp_path / "run", AUTO | {"encoder.name": siglip})
    config = json.loads((folder / "config.json").read_bytes())
    pixels, recorded_way = torch.randn(1, 3, 32, 32), Speaker.load(folder).model.encoder
    del config["encoder"]["precision"]
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    assert torch.equal(Speaker.load(folder).model.encoder(pixels), recorded_way.encode(pixels))
    assert torch.equal(Speaker.load(folder, fast=True).model.encoder(pixels), recorded_way(pixels))
    with pytest.raises(InputError, match="--fast or --float32"):
        Speaker.load(folder, fast=True, float32=True)


def test_what_the_cache_holds_does_not_choose_the_precision(tiny, siglip, tmp_path):
    encoder, images = load_encoder(siglip, grid_size=2), list(stored_images(tiny.data).values())
    cached_features(encoder.module, encoder.image_processor, images, device=CPU, dtype=fast_dtype(CPU))
    changes = AUTO | {"encoder.name": siglip}
    assert recorded(tiny.train("sat", tmp_path / "run", changes | {"max_steps": 1})) == "int8"
    shutil.rmtree(tmp_path / "cache")
    assert recorded(tiny.train("sat", tmp_path / "run", changes, resume=True)) == "int8"


def test_no_picture_is_written_to_the_cache(tiny, siglip, tmp_path):
    folder = tiny.train("sat", tmp_path / "run", AUTO | {"encoder.name": siglip})
    stored = set((tmp_path / "cache").rglob("*"))
    caption_files(Speaker.load(folder), tiny.files()[:3], "awe")
    Speaker.load(folder).caption(tiny.images(1)[0].rotate(17), "awe")
    assert set((tmp_path / "cache").rglob("*")) == stored


def test_a_cache_holds_no_file_open(tmp_path):
    cache, before = DiskCache(tmp_path), len(psutil.Process().open_files())
    for number in range(20):
        cache.add([str(number)], torch.full((1, 2, 3), number).numpy())
    assert cache.get(["7", "19", "7"])[:, 0, 0].tolist() == [7, 19, 7]
    assert len(psutil.Process().open_files()) == before
