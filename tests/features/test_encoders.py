import pytest
import torch
import transformers
from torch.nn.functional import avg_pool2d
from transformers import AutoModel, ViTImageProcessor

from artemis_hf.errors import InputError
from artemis_hf.features.encoders import load_encoder
from artemis_hf.models import SatConfig, SatModel

SIZES = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
MODELS = {
    "siglip": lambda: transformers.SiglipModel(transformers.SiglipConfig(vision_config=VISION, text_config=SIZES)),
    "clip": lambda: transformers.CLIPModel(transformers.CLIPConfig(vision_config=VISION, text_config=SIZES)),
    "dinov2": lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
    "classifier": lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)),
    "resnet": lambda: transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[8, 24], depths=[1, 1])),
}


def saved(model, folder):
    model.save_pretrained(folder)
    ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.1, 0.2, 0.3]).save_pretrained(folder)
    return str(folder)


def after_saving_in_a_speaker(encoder, folder):
    model = SatModel(SatConfig(encoder=encoder.description, hidden_size=4, attention_size=4))
    model.encoder.load_state_dict(encoder.module.state_dict())
    model.save_pretrained(folder)
    return AutoModel.from_pretrained(folder).encoder


@pytest.mark.parametrize("kind", MODELS)
def test_transformers_models_give_a_summary_and_their_pooled_grid(tmp_path, kind):
    model, pixels = MODELS[kind]().eval(), torch.randn(2, 3, 32, 32)
    encoder = load_encoder(saved(model, tmp_path), grid_size=2)
    output = getattr(model, "vision_model", model.base_model)(pixel_values=pixels)
    states = output.last_hidden_state
    grid = states if kind == "resnet" else states[:, -16:].reshape(2, 4, 4, 24).permute(0, 3, 1, 2)
    summary = grid.mean((2, 3)) if kind == "classifier" else output.pooler_output.flatten(1)
    expected = torch.cat([summary[:, None], avg_pool2d(grid, 2).flatten(2).mT], dim=1)
    torch.testing.assert_close(encoder.module(pixels), expected)
    torch.testing.assert_close(after_saving_in_a_speaker(encoder, tmp_path / "speaker")(pixels), expected)
    assert list(encoder.image_processor.image_mean) == [0.1, 0.2, 0.3]
    assert encoder.module.boxes(expected)[0, :3].tolist() == [[0, 0, 1, 1], [0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5]]


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("timm/resnet34.tv_in1k", {"image_size": 256, "grid_size": None, "summary": False}, (64, 512)),
        ("vit_tiny_patch16_224", {}, (17, 192)),
        ("swin_tiny_patch4_window7_224", {}, (17, 768)),
        ("mobilenetv3_small_050", {}, (17, 288)),
    ],
)
def test_timm_models(tmp_path, name, options, shape):
    encoder = load_encoder(name, pretrained=False, **options)
    pixels = torch.randn(1, 3, *[encoder.image_processor.size["height"]] * 2)
    with torch.no_grad():
        features = encoder.module(pixels)
        assert features.shape[1:] == shape == (encoder.description["vectors"], encoder.description["size"])
        torch.testing.assert_close(after_saving_in_a_speaker(encoder, tmp_path)(pixels), features)


@pytest.mark.parametrize(("options", "shape"), [({"grid_size": 0}, (1, 4096)), ({"summary": False}, (16, 512))])
def test_the_papers_vgg16_features(options, shape, monkeypatch):
    for draw in ("normal_", "uniform_"):  # its 134 million weights are slow to draw, and decide no shape
        monkeypatch.setattr(torch.Tensor, draw, lambda weights, *args, **kwargs: weights.zero_())
    description = load_encoder("timm/vgg16.tv_in1k", pretrained=False, **options).description
    assert (description["vectors"], description["size"]) == shape


def test_a_transformer_takes_another_image_size(tiny):
    assert load_encoder(tiny.vit, image_size=48, grid_size=None).description["vectors"] == 1 + 36


def test_regions_are_the_detectors_best_boxes(tiny):
    detector = transformers.DetrForObjectDetection.from_pretrained(tiny.detr)
    encoder, pixels = load_encoder(tiny.detr, regions=3), torch.randn(1, 3, 32, 32)
    found = transformers.DetrImageProcessor().post_process_object_detection(detector(pixels), threshold=0)[0]
    expected = found["boxes"][found["scores"].argsort(descending=True)[:3]].clamp(0, 1)
    features = encoder.module(pixels)
    assert features.shape == (1, 3, 16 + 16 + 4)
    torch.testing.assert_close(encoder.module.boxes(features)[0], expected)


def test_weights_that_cannot_be_had_are_an_error(tiny, tmp_path):
    for name in ("timm/resnet18.a1_in1k", "nobody/nothing", str(tmp_path)):
        with pytest.raises(InputError, match="Cannot load the encoder"):
            load_encoder(name)
    model = transformers.ViTModel(transformers.ViTConfig(**VISION))
    model.config.num_hidden_layers = 2
    with pytest.raises(InputError, match="has no weights for"):
        load_encoder(saved(model, tmp_path))
    with pytest.raises(InputError, match="does not read images"):
        load_encoder(saved(transformers.BertModel(transformers.BertConfig(**SIZES)), tmp_path))
    with pytest.raises(InputError, match="not a DETR detector"):
        load_encoder(tiny.vit, regions=3)
    with pytest.raises(InputError, match="is a detector"):
        load_encoder(tiny.detr)
