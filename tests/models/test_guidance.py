"""Classifier-free guidance against no emotion and no image."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoProcessor

from artemis_hf.models.generation_speaker import guide


def test_the_gain_is_the_weighted_log_ratio():
    chances = torch.tensor([[0.5, 0.4, 0.1], [0.5, 0.1, 0.4], [0.25, 0.5, 0.25]])
    expected = [0.5 * 1**2 * 2, 0.4 * 4**2 * 0.8, 0.1 * 0.25**2 * 0.4]
    assert guide(chances.log() + 7, (2, 1), 0).exp()[0].tolist() == pytest.approx(expected, rel=1e-4)


@given(st.integers(0, 999), st.floats(0, 9))
def test_an_implausible_word_never_comes_first(seed, weight):
    logits = 3 * torch.randn(2, 30, generator=torch.Generator().manual_seed(seed))
    chances = logits[0].softmax(0)
    assert chances[guide(logits, (weight,), 0.2).argmax()] >= 0.199 * chances.max()


@pytest.mark.parametrize("name", ["sat", "patch-m2"])
def test_generation_is_guided_by_passes_without_the_emotion_and_the_image(tiny, name):
    model = AutoModel.from_pretrained(tiny.speaker(name), emotion_scale=3, image_scale=1.5, plausibility=0)
    inputs = AutoProcessor.from_pretrained(tiny.speaker(name))(tiny.images(2), ["awe", "fear"])
    output = model.generate(
        **inputs, num_beams=1, min_new_tokens=3, max_new_tokens=3, return_dict_in_generate=True, output_logits=True
    )
    features, emotion = model._look(dict(inputs), inputs["emotion_ids"])

    def read(features, emotion):
        hidden = model.decode(output.sequences[:, :-1], model.build_memory(features, emotion), None, False).hidden
        return model.lm_head(hidden).log_softmax(-1)

    own, plain, blind = (
        read(features, emotion),
        read(features, 0 * emotion),
        read([0 * each for each in features], emotion),
    )
    torch.testing.assert_close(torch.stack(output.logits, 1), 3.5 * own - 2 * plain - 0.5 * blind, atol=1e-3, rtol=0)


@pytest.mark.parametrize("hidden", ["emotion", "image"])
def test_dropout_hides_whole_inputs_of_some_captions_in_training_only(tiny, hidden):
    model = AutoModel.from_pretrained(
        tiny.speaker("sat"), **{"emotion_dropout": 0, "image_dropout": 0, f"{hidden}_dropout": 0.25}
    )
    torch.manual_seed(0)
    images, emotions = {"features": torch.randn(2000, 5, 24)}, torch.ones(2000, dtype=torch.long)
    for training, share in ((True, 0.25), (False, 0)):
        (features,), emotion = model.train(training)._look(images, emotions)
        shares = {"image": (~features.flatten(1).any(1)).float().mean(), "emotion": (~emotion.any(1)).float().mean()}
        assert shares.pop(hidden) == pytest.approx(share, abs=0.03) and shares.popitem()[1] == 0
