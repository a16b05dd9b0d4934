import numpy as np
import pytest
import torch

from artemis_hf.captioning import Speaker
from artemis_hf.data import open_image
from artemis_hf.errors import InputError
from artemis_hf.features.extraction import ImageInputs, StoredImage, stored_images
from artemis_hf.models.tokenization_words import build_tokenizer
from artemis_hf.training.batching import Piece
from artemis_hf.training.examples import CaptionBatches, Captions
from artemis_hf.training.objectives import PairedBatches, anchor_images, pair_loss
from artemis_hf.training.recipe import PairsRecipe


def test_the_loss_is_the_log_loss_of_choosing_between_the_two_paintings(tiny):
    speaker = Speaker.load(tiny.speaker("sat"))
    own, rival = (speaker.processor(image, "awe", "the red house") for image in tiny.images(2))
    likelihoods = torch.cat([(-4 * speaker.model(**each).token_loss.double()).exp()[None] for each in (own, rival)])
    piece = Piece(np.array([0]), dict(own) | {"rival_pixel_values": rival["pixel_values"]}, 1.0, 1.0)
    expected = speaker.model(**own).loss - 2 * (likelihoods[0] / likelihoods.sum()).log()
    assert pair_loss(speaker.model, piece, 2, 0).item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_caption_without_a_rival_learns_as_usual_whatever_the_dropout(tiny):
    speaker = Speaker.load(tiny.speaker("sat"))
    speaker.model.train().config.dropout = 0.5
    own = dict(speaker.processor(tiny.images(2), "awe", "the red house"))
    piece = Piece(np.arange(2), own | {"rival_pixel_values": own["pixel_values"]}, 1.0, 1.0)
    gradients = []
    for weight in (0, 5):
        torch.manual_seed(0)
        gradients += torch.autograd.grad(pair_loss(speaker.model, piece, weight, 0), speaker.model.lm_head.weight)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


def test_no_anchor_of_another_split_is_learnt_from(tiny):
    captions = Captions.of(tiny.data.rows("full", "train"), False)
    anchors = anchor_images(tiny.data, "full", captions, stored_images(tiny.data), PairsRecipe())
    training = set(tiny.data.paintings("train")["painting_id"].to_pylist())
    assert set(anchors) == training & set(captions.anchors) < set(filter(None, captions.anchors))


def test_look_alikes_are_the_nearest_paintings_but_no_copies(tiny):
    angles = {"a": 0, "copy": 0, "b": 20, "c": 40, "d": -20, "e": -40}
    angles |= {f"far {name}": 180 + angle for name, angle in angles.items()}
    vectors = {name: torch.polar(torch.ones(1), torch.tensor([angle]).deg2rad()) for name, angle in angles.items()}
    read = ImageInputs(
        {"features": lambda images: torch.stack([torch.view_as_real(vectors[each.painting]) for each in images])}
    )
    paintings, images = ["a"] * 40 + list(angles), {name: StoredImage(name, None, name) for name in angles}
    batches = CaptionBatches.of(Captions(paintings, [0] * 52, ["sky"] * 52), build_tokenizer(["sky"]), 9, images, read)
    rivals = PairedBatches.of(batches, {}, Speaker.load(tiny.speaker("sat")).model, seed=0).rivals
    assert {rival.painting for rival in rivals[:40]} == {"b", "c", "d", "e"}


@torch.no_grad()
def margin(tiny, folder):
    """How much likelier the training captions are for their paintings than for their anchors."""
    speaker, images = Speaker.load(folder), stored_images(tiny.data)
    rows = [row for row in tiny.data.rows("contrastive", "train").to_pylist() if row["anchor_id"] in images]
    emotions, texts = [speaker.emotions[row["emotion"]] for row in rows], [row["utterance"] for row in rows]
    own, anchor = (
        speaker.model(
            **speaker.processor([open_image(images[row[key]].path) for row in rows], emotions, texts)
        ).caption_losses
        for key in ("painting_id", "anchor_id")
    )
    return (anchor - own).mean()


@pytest.mark.parametrize(("subset", "rivals"), [("contrastive", "their anchors"), ("artemis", "look-alikes")])
def test_pairs_come_from_the_dataset_or_else_from_look_alikes(tiny, tmp_path, caplog, subset, rivals):
    caplog.set_level("INFO")
    tiny.train("m2", tmp_path / "run", {"pairs.weight": 1, "max_steps": 1}, subset=subset)
    assert f"are paired with {rivals}" in caplog.text


def test_it_widens_the_margin_over_the_anchor(tiny, tmp_path):
    plain, paired = (
        tiny.train("sat", tmp_path / str(len(more)), {"epochs": 4} | more) for more in ({}, {"pairs.weight": 1})
    )
    assert margin(tiny, paired) > 1.05 * margin(tiny, plain) > 0


def test_anchors_that_are_not_there_are_refused(tiny, tmp_path):
    with pytest.raises(InputError, match="has an anchor"):
        tiny.train("sat", tmp_path / "run", {"pairs.rivals": "anchors"}, subset="artemis")
