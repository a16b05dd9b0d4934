"""The speaker contract, held against every kind in the table, through the contract's members alone."""

import pytest
import torch
from PIL import Image

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.contract import KINDS, Model, Processor
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.captioning.records import load_record
from artemis_hf.emotions import EMOTIONS
from artemis_hf.features.extraction import stored_images
from artemis_hf.models import LmModel, NearestNeighbourModel
from artemis_hf.models.modeling_encoder import encoders_of


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def speaker(tiny, kind):
    return Speaker.load(tiny.speaker(kind), float32=True)


def test_it_loads_as_its_kind_with_every_member(tiny, kind, speaker):
    assert type(speaker.model) is KINDS[kind] and load_record(tiny.speaker(kind)).speaker == kind
    assert isinstance(speaker.model, Model) and isinstance(speaker.processor, Processor)
    assert speaker.emotions == EMOTIONS and speaker.trained and speaker.synthetic
    assert load_record(tiny.speaker(kind)).recipe["encoder"]["name"] in speaker.model.pretrained_models()


def test_pixels_cached_features_and_single_images_give_the_same_captions(tiny, speaker):
    stored, emotions = list(stored_images(tiny.data).values())[:3], ["awe", "fear"]
    captions = speaker.caption([image.path for image in stored], emotions)
    assert all(caption.text for caption in captions) and [each.emotion for each in captions] == emotions * 3
    assert caption_paintings(speaker, [(image, name) for image in stored for name in emotions]) == captions
    assert [speaker.caption(image.path, name)[0] for image in stored for name in emotions] == captions


def test_a_caption_that_hits_the_limit_is_marked(tiny, speaker):
    assert not speaker.caption(tiny.images(1), "awe", max_new_tokens=2, min_new_tokens=2)[0].finished
    assert any(caption.finished for caption in speaker.caption(tiny.images(2), "all"))


@torch.no_grad()
def test_it_finds_its_own_caption_likelier_than_that_backwards_or_says_why_it_cannot(tiny, speaker):
    model, processor = speaker.model, speaker.processor
    if model.why_no_likelihoods():
        assert isinstance(model, LmModel | NearestNeighbourModel)
        return
    pixels = processor.pixels(tiny.images(1)[0])
    inputs = {stream.features: encoder(pixels[stream.pixel_values]) for stream, encoder in encoders_of(model).items()}
    inputs["emotion_ids"] = processor.emotion_ids(["awe"])
    (ids,) = model.generate(**inputs)
    both = torch.stack([ids, torch.cat([ids[:1], ids[1:].flip(0)])])
    own, backwards = model(input_ids=both, labels=both, loss_only=True, **inputs).caption_losses
    assert 0 < own < backwards


def test_attention_is_given_or_refused(speaker):
    image = Image.new("RGB", (40, 30), "navy")
    if speaker.has_attention:
        (caption,) = speaker.caption(image, "awe", attention=True)
        assert caption.attention.weights.shape == (len(caption.attention.words), len(caption.attention.boxes))
    else:
        with pytest.raises(ValueError, match="no attention"):
            speaker.caption(image, "awe", attention=True)
