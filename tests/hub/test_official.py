"""On files built to the documented layout of the authors' checkpoints."""

import collections
import pickle
import random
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


def save_m2(path, weights):
    rest = {
        "numpy_rng_state": np.random.get_state(),
        "random_rng_state": random.getstate(),
        "best_cider": np.float64(0.1),
    }
    torch.save({"state_dict": weights, "epoch": 3, **rest}, path)
    return path


@pytest.mark.parametrize("grounded", [True, False])
def test_sat_from_pixels(tiny, tmp_path, vocabularies, grounded):
    torch.manual_seed(0)
    resnet = torch.nn.Sequential(*list(torchvision.models.resnet34().children())[:-2])
    resnet(torch.randn(2, 3, 64, 64))  # moves the BatchNorm statistics
    decoder = random_sat(10, 512, grounded)
    torch.save({"epoch": 1, "model": decoder | resnet.state_dict(prefix="encoder.resnet.")}, tmp_path / "best_model.pt")
    speaker = Speaker.load(import_official(tmp_path / "best_model.pt", vocabularies["sat"], tmp_path / "sat"))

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
