import json
import math

import pytest
import torch
from safetensors.torch import load_file

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.reranking import CANDIDATES, Candidates, Lookalikes, SeededDraws, draw_candidates
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError


@pytest.mark.parametrize("name", ["sat", "sat-plain", "m2", "patch-m2"])
def test_a_contrastive_caption_does_not_depend_on_its_batch(tiny, name):
    speaker = Speaker.load(tiny.speaker(name))
    emotions = speaker.emotions[5:7]
    alone = [speaker.caption(image, emotions, contrast=1) for image in tiny.images(3)]
    assert speaker.caption(tiny.images(3), emotions, contrast=1) == [item for each in alone for item in each]


@torch.no_grad()
def test_the_listeners_probabilities_follow_from_the_models_logits(tiny):
    model = Speaker.load(tiny.speaker("sat")).model
    own, rival = load_file(tiny.speaker("sat") / "paintings.safetensors")["features"][:2, None]
    found = draw_candidates(model, {"features": own}, torch.tensor([6]), [{"features": rival}])
    greedy = model.generate(features=own, emotion_ids=torch.tensor([6]), num_beams=1)[0].tolist()
    assert [token for token in found.ids[0, 0].tolist() if token] == greedy
    assert len(found.ids[0].unique(dim=0)) > 1

    def chance(ids, features, emotion):
        logits = model(ids[None], features=features, emotion_ids=torch.tensor([emotion])).logits[0]
        return math.prod(logits.double().softmax(1)[step, token].item() for step, token in enumerate(ids[1:]))

    for index, ids in enumerate(found.ids[0]):
        ids = ids[ids > 0]
        mine = chance(ids, own, 6)
        assert found.fluency[0, index].exp() == pytest.approx(mine ** (1 / (len(ids) - 1)), rel=1e-3)
        assert found.painting[0, index].exp() == pytest.approx(mine / (mine + chance(ids, rival, 6)), rel=1e-3)
        assert found.emotion[0, index].exp() == pytest.approx(
            mine / sum(chance(ids, own, e) for e in range(9)), rel=1e-3
        )


def test_strength_trades_fluency_for_being_told_apart():
    scores = torch.tensor([[[-1.0, -2.0]], [[-1.5, -0.5]], [[-1.0, 0.0]]])
    candidates = Candidates(torch.tensor([[[10], [11]]]), *scores)
    assert [candidates.best(strength).item() for strength in (0.4, 0.6)] == [10, 11]


def test_draws_follow_the_tempered_distribution_and_never_take_a_banned_word():
    scores = torch.tensor([0.6, 0.3, 0.1, 0.0]).log().expand(1000 * CANDIDATES, -1)
    drawn = SeededDraws(range(1000))(None, scores).argmax(1).view(1000, CANDIDATES)
    tempered = torch.tensor([0.6, 0.3, 0.1]) ** (1 / 0.7)
    shares = drawn[:, 1:].flatten().bincount() / drawn[:, 1:].numel()
    assert not drawn[:, 0].any() and shares.tolist() == pytest.approx((tempered / tempered.sum()).tolist(), abs=0.02)


def test_lookalikes_are_the_nearest_others():
    angles = torch.arange(12) * math.tau / 12
    circle = torch.stack([angles.cos(), angles.sin()], 1)[:, None]
    found = Lookalikes({"features": circle, "region_features": torch.arange(12)})({"features": circle[[3]]})
    order = [rival["region_features"].item() for rival in found]
    assert (set(order[:2]), set(order[2:4])) == ({2, 4}, {1, 5})


def test_the_option(tiny, cli):
    arguments = ["caption", tiny.files()[0], "--emotion", "all", "--json", "--model", tiny.speaker("sat")]
    texts = [json.loads(line)["caption"] for line in cli(*arguments, "--contrast", 5)[1].splitlines()]
    speaker = Speaker.load(tiny.speaker("sat"))
    assert texts == [caption.text for caption in speaker.caption(tiny.files()[0], EMOTIONS, contrast=5)]
    assert texts != [caption.text for caption in speaker.caption(tiny.files()[0], EMOTIONS)]
    for strength in (-1, math.nan):
        with pytest.raises(InputError, match="0 or more"):
            speaker.caption(tiny.files()[0], "awe", contrast=strength)
    with pytest.raises(InputError, match="no captions of its own"):
        Speaker.load(tiny.speaker("nn")).caption(tiny.files()[0], "awe", contrast=1)
