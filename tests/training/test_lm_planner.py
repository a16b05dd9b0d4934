"""The planner, on made-up captions whose words follow known directions among the images."""

import random

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from artemis_hf.models import LmConfig
from artemis_hf.training.lm import as_sentences
from artemis_hf.training.lm_planner import Annotated, content_words, fit_planner, rank_captions

SUBJECTS = [("boat", "ship"), ("horse", "pony"), ("tower", "spire")]  # people use either word, never both
COLOURS, FEELINGS = ["red", "green"], ["lonely", "cheerful"]


def image(subject, colour):
    return torch.cat([torch.eye(3)[subject] - 1 / 3, torch.tensor([colour - 0.5, 0, 0, 0, 0])])


def annotated(paintings=300, more=()):
    rng, noise = random.Random(0), torch.randn(paintings, 8, generator=torch.Generator().manual_seed(0))
    shown = [(row % 3, row // 3 % 2) for row in range(paintings)]
    rows = [
        (row, emotion, f"The {COLOURS[colour]} {rng.choice(SUBJECTS[subject])} makes me feel {FEELINGS[emotion]}.")
        for row, (subject, colour) in enumerate(shown)
        for emotion in rng.choices([0, 1], k=4)
    ]
    owners, emotions, texts = zip(*rows, *more, strict=True)
    vectors = torch.nn.functional.normalize(torch.stack([image(*each) for each in shown]) + 0.1 * noise)
    return Annotated(vectors, texts, torch.tensor(owners), torch.tensor(emotions))


def fit(data, zero_shot=lambda words: None):
    words = content_words(data.texts, data.paintings.tolist())
    return fit_planner(LmConfig(emotions=["sadness", "joy"], stored_words=words), data, zero_shot(words))


def expect(planner, subject, colour):
    return planner(torch.nn.functional.normalize(image(subject, colour)[None]))[0]


@pytest.fixture(scope="module")
def planner():
    return fit(annotated())[0]


def test_the_regression_is_that_of_scikit_learn(planner):
    data = annotated()
    uses = np.array([[word in text for word in planner.words] for text in data.texts])
    shares = uses.reshape(300, 4, -1).mean(1)
    expected = Ridge(alpha=2, fit_intercept=False).fit(data.vectors.numpy(), shares - shares.mean(0))
    np.testing.assert_allclose(planner.regression, expected.coef_, atol=1e-4)


def test_it_predicts_how_often_a_word_is_used(planner):
    chances = dict(zip(planner.words, expect(planner, 1, 0).tolist(), strict=True))
    truth = dict.fromkeys(planner.words, 0) | dict.fromkeys(["horse", "pony", *FEELINGS], 0.5) | {"red": 1}
    assert chances == pytest.approx(truth, abs=0.15)


@pytest.mark.parametrize(("subject", "colour", "emotion"), [(0, 0, 0), (1, 1, 1), (2, 0, 1)])
def test_a_plan_offers_the_subject_its_colour_and_the_feeling(planner, subject, colour, emotion):
    for plan in planner.propose(expect(planner, subject, colour), emotion, 3):
        assert {COLOURS[colour], FEELINGS[emotion]} < (words := set(plan.partition(";")[0].split()))
        assert words - {COLOURS[colour], FEELINGS[emotion]} <= set(SUBJECTS[subject])


def test_a_training_plan_holds_what_the_caption_describes_and_at_times_more(planner):
    torch.manual_seed(0)
    plans = [planner.outline("The red boat makes me feel lonely.", expect(planner, 0, 0), 0) for _ in range(30)]
    offered = [set(plan.partition(";")[0].split()) for plan in plans]
    assert all(words >= {"red", "boat"} for words in offered)
    assert 0 < sum(words <= {"red", "boat", "lonely"} for words in offered) < 15


def test_it_tells_a_true_sentence_from_a_false_one(planner):
    expected = expect(planner, 0, 0)
    true, false = (planner.content(f"A lonely red {thing}.") for thing in ("boat", "horse"))
    assert planner.fit_to_painting(true, expected) > planner.fit_to_painting(false, expected)
    assert planner.invention(true, expected) < 0.5 < 2 < planner.invention(false, expected)
    assert planner.heard(true, 0) > np.log(0.8) > np.log(0.2) > planner.heard(true, 1)


def test_a_painting_is_predicted_without_its_own_captions():
    """With more dimensions than paintings a regression can fit anything, but these images say nothing."""
    data = annotated()
    noise = torch.nn.functional.normalize(torch.randn(300, 400, generator=torch.Generator().manual_seed(0)))
    planner, _ = fit(Annotated(noise, data.texts, data.paintings, data.emotions))
    assert planner.concreteness.abs().max() < 0.1


def test_a_text_tower_makes_up_for_few_paintings():
    data = annotated(paintings=12)
    padded = torch.cat([data.vectors, torch.randn(12, 200, generator=torch.Generator().manual_seed(0)) / 5], 1)
    data = Annotated(torch.nn.functional.normalize(padded), data.texts, data.paintings, data.emotions)

    def tower(words):
        return torch.stack([torch.eye(208)[:3].T @ torch.tensor([float(w in s) for s in SUBJECTS]) for w in words])

    alone, helped = fit(data)[0], fit(data, tower)[0]
    assert helped.concreteness[helped.ids["horse"]] > alone.concreteness[alone.ids["horse"]] + 0.2


def test_flawed_captions_rank_last():
    flawed = [
        "The lonely boat makes me feel lonely.",
        "The red boat makes me feel lonley.",
        "The red boat. Makes me feel lonely.",
        "THE RED BOAT MAKES ME FEEL LONELY",
        "Lonely.",
    ]
    data = annotated(more=[(0, 0, text) for text in flawed])
    planner, support = fit(data)
    assert {data.texts[row] for row in rank_captions(planner, data, support)[-5:]} == set(flawed)


def test_function_words_are_found_in_any_language():
    nouns = [chr(0x5C71 + index) for index in range(40)]
    assert set(content_words([f"这是{noun}的" for noun in nouns], nouns)) == set(nouns)
    assert content_words(["I don't see the 2 boats' sails"], ["a"]) == ["boats", "sails"]


@pytest.mark.parametrize(
    ("written", "tidy"),
    [
        (" the  sky , i feel ", "The sky, I feel."),
        ("Why?", "Why?"),
        ("mi piacciono i colori", "Mi piacciono i colori."),
        ("山很高", "山很高。"),
        ("ภูเขาสูง", "ภูเขาสูง"),
    ],
)
def test_captions_become_sentences(written, tidy):
    assert as_sentences([written]) == [tidy]


@pytest.mark.parametrize(
    ("sentence", "things"),
    [("The boat looks like a horse.", 1), ("I like the boat.", 0), ("It reminds me of home, and the boat is red.", 0)],
)
def test_it_counts_what_a_sentence_likens_something_to(planner, sentence, things):
    assert planner.likened(sentence) == things
