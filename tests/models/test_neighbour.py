import numpy as np
import pytest
import torch

from artemis_hf.captioning import Speaker
from artemis_hf.data import open_image
from artemis_hf.emotions import EMOTIONS
from artemis_hf.models import NearestNeighbourConfig, NearestNeighbourModel
from artemis_hf.models.modeling_speaker import TrainingCaptions
from artemis_hf.models.tokenization_words import split_words


def memorised(vectors, paintings, labels, **settings):
    """Caption i is the single word 4 + i."""
    encoder = {"kind": "precomputed", "vectors": 1, "size": vectors.shape[1]}
    model = NearestNeighbourModel(NearestNeighbourConfig(encoder=encoder, vocab_size=4 + len(paintings), **settings))
    model.anchor = torch.nn.Parameter(torch.zeros(1))  # in place of an encoder's weights, which tell the device
    tokens = torch.tensor([[1, 4 + index, 2] for index in range(len(paintings))], dtype=torch.int32).flatten()
    captions = TrainingCaptions(
        torch.tensor(paintings), torch.tensor(labels), tokens, torch.arange(0, len(tokens) + 1, 3)
    )
    model.store_training_set([torch.tensor(vectors[:, None])], captions)
    return model.eval()


def drawn(model, queries, **inputs):
    return (model.generate(features=torch.tensor(queries[:, None]), max_new_tokens=3, **inputs)[:, 1] - 4).numpy()


@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
@pytest.mark.parametrize("grounded", [False, True])
def test_the_draw_is_from_the_three_nearest_by_brute_force(distance, grounded):
    rng = np.random.default_rng(0)
    vectors, queries = rng.normal(size=(40, 5)).astype("f"), rng.normal(size=(200, 5)).astype("f")
    paintings, emotions, asked = np.arange(120) // 3, rng.integers(9, size=120), rng.integers(9, size=200)
    model = memorised(vectors, paintings, emotions, distance=distance, emotions=list(EMOTIONS) if grounded else None)
    ranks = set()
    for query, emotion, caption in zip(
        queries, asked, drawn(model, queries, emotion_ids=torch.tensor(asked)), strict=True
    ):
        cosine = vectors @ query / np.linalg.norm(vectors, axis=1)
        order = np.argsort(-cosine if distance == "cosine" else np.linalg.norm(vectors - query, axis=1))
        order = [painting for painting in order if not grounded or emotion in emotions[paintings == painting]]
        ranks.add(order.index(paintings[caption]))
        assert not grounded or emotions[caption] == emotion
    assert ranks == {0, 1, 2}


def test_an_emotion_that_no_caption_has_is_said():
    model = memorised(np.eye(2, dtype="f"), [0, 1], [0, 0], emotions=list(EMOTIONS), neighbours=1)
    with pytest.warns(UserWarning, match="No training caption has the emotion fear"):
        assert drawn(model, np.eye(2, dtype="f"), emotion_ids=torch.tensor([6, 6])).tolist() == [0, 1]


def test_a_training_painting_gets_one_of_its_own_captions_whole(tiny, tmp_path):
    folder = tiny.train("nn-plain", tmp_path / "nn", {"config.neighbours": 1})
    speaker, rows = Speaker.load(folder), tiny.data.rows("full", "train").to_pylist()
    for file in tiny.files():
        own = [split_words(row["utterance"]) for row in rows if tiny.dataset / row["file_name"] == file]
        assert split_words(speaker.caption(open_image(file))[0].text) in own
    assert "holds the training captions" in (folder / "README.md").read_text()
