"""On files built to the documented layout of the authors' checkpoints."""

import collections
import json
import pickle
import random
import shutil
import sys
import types

import numpy as np
import pytest
import torch
import torchvision
from authors_models import m2_logits, random_m2, random_sat, sat_logits
from PIL import Image

from artemis_hf.captioning import Speaker
from artemis_hf.errors import InputError
from artemis_hf.evaluation import evaluate
from artemis_hf.hub import import_official
from artemis_hf.hub.official import resnet_name

WORDS = ["the", "sky", "and", "'s", "n't", "calm"]
IDS = torch.tensor([[2, 5, 7, 4, 9], [2, 9, 8, 8, 6]])


@pytest.fixture
def vocabularies(tmp_path, monkeypatch):
    """Pickles of classes in modules that do not exist when they are read."""
    with monkeypatch.context() as patch:
        for name in ("artemis", "artemis.utils", "artemis.utils.vocabulary", "data", "data.vocab"):
            patch.setitem(sys.modules, name, types.ModuleType(name))

        def defined_in(module, name):
            setattr(sys.modules[module], name, found := type(name, (), {"__module__": module}))
            return found

        sat, words = (
            defined_in("artemis.utils.vocabulary", "Vocabulary")(),
            ["<pad>", "<sos>", "<eos>", "<unk>", *WORDS],
        )
        vars(sat).update(word2idx={w: i for i, w in reversed(list(enumerate(words)))}, idx2word=dict(enumerate(words)))
        (tmp_path / "vocabulary.pkl").write_bytes(pickle.dumps(sat, protocol=2))
        m2, words = defined_in("data.vocab", "Vocab")(), ["<unk>", "<pad>", "<bos>", "<eos>", *WORDS]
        stoi = collections.defaultdict(
            defined_in("data.vocab", "_default_unk_index"), {w: i for i, w in enumerate(words)}
        )
        vars(m2).update(itos=words, stoi=stoi, freqs=collections.Counter(WORDS), vectors=None)
        (tmp_path / "vocab.pkl").write_bytes(pickle.dumps(m2))
    return {"sat": tmp_path / "vocabulary.pkl", "m2": tmp_path / "vocab.pkl"}


def test_a_trained_model_is_not_replaced(tiny, tmp_path, vocabularies):
    folder = shutil.copytree(tiny.speaker("nn"), tmp_path / "trained")
    with pytest.raises(InputError, match=r"holds a trained model.*--overwrite"):
        import_official(tmp_path / "best_model.pt", vocabularies["sat"], folder)


def save_m2(path, weights):
    rest = {
        "numpy_rng_state": np.random.get_state(),
        "random_rng_state": random.getstate(),
        "best_cider": np.float64(0.1),
    }
    torch.save({"state_dict": weights, "epoch": 3, **rest}, path)
    return path


@pytest.mark.parametrize("grounded", [True, False])
def test_sat_from_pixels(tiny, tmp_path, vocabularies, grounded, caplog):
    torch.manual_seed(0)
    resnet = torch.nn.Sequential(
        *list((torchvision.models.resnet34 if grounded else torchvision.models.resnet18)().children())[:-2]
    )
    resnet(torch.randn(2, 3, 64, 64))  # moves the BatchNorm statistics
    decoder = random_sat(10, 512, grounded)
    torch.save({"epoch": 1, "model": decoder | resnet.state_dict(prefix="encoder.resnet.")}, tmp_path / "best_model.pt")
    speaker = Speaker.load(import_official(tmp_path / "best_model.pt", vocabularies["sat"], tmp_path / "sat"))

    assert "taken to be the authors' 256 px" in caplog.text
    images = tiny.images(2)
    squashed = np.stack([image.resize((256, 256), Image.Resampling.LANCZOS) for image in images]) / 255
    pixels = torch.tensor((squashed - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(0, 3, 1, 2).float()
    torch.testing.assert_close(speaker.processor.pixels(images)["pixel_values"], pixels, atol=0.04, rtol=0)  # 2 of 255
    emotions = torch.tensor([6, 1]) if grounded else None
    with torch.no_grad():
        expected = sat_logits(decoder, resnet.eval()(pixels).flatten(2).transpose(1, 2), IDS, emotions)
        torch.testing.assert_close(speaker.model(IDS, pixels, emotion_ids=emotions).logits, expected, atol=1e-4, rtol=0)
    assert speaker.processor.tokenizer("The sky's blue")["input_ids"] == [1, 4, 5, 7, 3, 2]
    if grounded:
        notes = evaluate(tmp_path / "sat", tiny.dataset, metrics=["bleu"])["notes"]
        assert any("training paintings of sat are unknown" in note for note in notes)


@pytest.mark.parametrize("grounded", [True, False])
def test_m2_with_its_padding_unmasked(tiny, tmp_path, vocabularies, grounded, cli):
    torch.manual_seed(0)
    weights, mood = random_m2(10, 2048 + 10 * grounded), {"0.weight": torch.randn(10, 9), "0.bias": torch.randn(10)}
    extra = ["--emotion-encoder", save_m2(tmp_path / "m2_emo_best.pth", mood)] * grounded
    checkpoint = save_m2(tmp_path / "m2_best.pth", weights)
    assert (
        cli("import-official", checkpoint, "--vocabulary", vocabularies["m2"], "--out", tmp_path / "m2", *extra)[0] == 0
    )
    speaker = Speaker.load(tmp_path / "m2")

    regions, emotions = torch.nn.functional.pad(torch.randn(2, 9, 2048), (0, 0, 0, 41)), torch.tensor([6, 1])
    appended = (mood["0.weight"].T[emotions] + mood["0.bias"])[:, None].expand(-1, 50, -1)
    expected = m2_logits(weights, torch.cat([regions, appended], -1) if grounded else regions, IDS, heads=8)
    torch.testing.assert_close(
        speaker.model(IDS, features=regions, emotion_ids=emotions).logits, expected, atol=1e-4, rtol=0
    )
    ids = speaker.model.generate(features=regions, emotion_ids=emotions)
    assert ids[:, 0].tolist() == [2, 2] and (ids != 0).all()
    assert "precomputed region features" in (tmp_path / "m2" / "README.md").read_text()
    with pytest.raises(InputError, match="precomputed region features"):
        speaker.caption(tiny.images(1), "awe" if grounded else None)


def test_sat_with_another_resnet_and_image_size(tiny, tmp_path, vocabularies):
    torch.manual_seed(0)
    resnet = torch.nn.Sequential(*list(torchvision.models.resnet50(zero_init_residual=True).children())[:-2]).eval()
    decoder, checkpoint = random_sat(10, 2048, False), tmp_path / "run" / "checkpoints" / "best_model.pt"
    checkpoint.parent.mkdir(parents=True)
    torch.save({"model": decoder | resnet.state_dict(prefix="encoder.resnet.")}, checkpoint)
    (tmp_path / "run" / "config.json.txt").write_text(json.dumps({"img_dim": 96, "atn_spatial_img_size": 2}))
    speaker = Speaker.load(import_official(checkpoint, vocabularies["sat"], tmp_path / "sat"))
    pixels = speaker.processor.pixels(tiny.images(2))["pixel_values"]
    assert pixels.shape[2:] == (96, 96)
    with torch.no_grad():
        grid = torch.nn.functional.adaptive_avg_pool2d(resnet(pixels), 2).flatten(2).transpose(1, 2)
        torch.testing.assert_close(
            speaker.model(IDS, pixels).logits, sat_logits(decoder, grid, IDS, None), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("name", ["resnet18", "resnet34", "resnet50", "resnet101", "resnet152"])
def test_each_resnet_is_known_by_its_weights(name):
    with torch.device("meta"):
        resnet = torch.nn.Sequential(*list(getattr(torchvision.models, name)().children())[:-2])
    weights = resnet.state_dict(prefix="encoder.resnet.")
    assert resnet_name(weights) == name
    assert resnet_name({key: value for key, value in weights.items() if "resnet.7.1." not in key}) is None


def test_an_m2_of_another_width_is_told_its_heads(tmp_path, vocabularies, caplog):
    weights, regions = random_m2(10, 8), torch.randn(2, 50, 8)
    arguments = save_m2(tmp_path / "m2.pth", weights), vocabularies["m2"], tmp_path / "m2"
    logits = Speaker.load(import_official(*arguments, heads=4)).model(IDS, features=regions).logits
    torch.testing.assert_close(logits, m2_logits(weights, regions, IDS, heads=4), atol=1e-4, rtol=0)
    assert "--heads" not in caplog.text
    import_official(*arguments)
    assert "16 wide" in caplog.text and "--heads" in caplog.text
    for options, message in [({"heads": 3}, "3 heads do not divide"), ({"image_size": 64}, "no use for --image-size")]:
        with pytest.raises(InputError, match=message):
            import_official(*arguments, **options)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_in_a_file_is_run(tmp_path, vocabularies):
    proof = tmp_path / "ran"
    torch.save({"model": Payload(proof)}, tmp_path / "bad.pt")
    (tmp_path / "bad.pkl").write_bytes(pickle.dumps(Payload(proof)))
    with pytest.raises(InputError, match="more than weights"):
        import_official(tmp_path / "bad.pt", vocabularies["sat"], tmp_path / "out")
    with pytest.raises(InputError, match="open, which is not plain data"):
        import_official(save_m2(tmp_path / "m2.pth", random_m2(10, 8)), tmp_path / "bad.pkl", tmp_path / "out")
    assert not proof.exists() and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (random_m2(11, 8), "has 10 words and .* has 11"),
        (random_m2(10, 2058), "grounded M².*--emotion-encoder"),
        ({k: v for k, v in random_m2(10, 8).items() if "2.fc_alpha3" not in k}, "lacks or adds 2 weights"),
        ({"fc.weight": torch.ones(1)}, "does not have the layout"),
    ],
)
def test_mismatches_are_named(tmp_path, vocabularies, weights, message):
    with pytest.raises(InputError, match=message):
        import_official(save_m2(tmp_path / "m2.pth", weights), vocabularies["m2"], tmp_path / "out")
