"""What a sentence should mention, and which of several finished sentences says it best.

A plan is a few content words in any order, such as "trees sky lonely". The planner is counted from the
training set, not learnt: it knows which words people use for such a painting, which words give away an emotion, and
which words they put in one sentence.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import torch
from torch import Tensor, nn

from .configuration_lm import LmConfig
from .tokenization_words import split_words

TERMS = 9
NEVER = -1000.0  # the worth of a word that a plan must not take

# A word's concreteness is how much likelier, in nats, it is for the paintings that it is said of than for others.
_DESCRIPTIVE, _CONCRETE = 0.3, 0.8
_TELLING = 0.3  # the evidence for an emotion, in nats, that makes a word one of its feelings
_CLASH = -0.7  # the affinity below which two words are not planned together
_STOCK_WORDS = 30  # the most widely used, with which a model would pad any sentence

_PLAN_SIZES = (3, 2)  # how many words of successive plans describe. Longer plans end in a second, empty clause
_FOR_LIFT, _FOR_EVIDENCE, _FOR_FEELING = 0.5, 0.6, 2.0  # a word's worth is log P(word | image), with these additions


def stem(word: str) -> str:
    """Rough, but enough to see that "peace" and "peaceful" say one thing twice."""
    return word[:5] if len(word) > 5 else word.removesuffix("s")


class Planner(nn.Module):
    """Until it is fitted it knows no words, and its plans are empty. A plain speaker has one emotion, number 0."""

    def __init__(self, config: LmConfig, size: int) -> None:
        super().__init__()
        self.words = config.stored_words or []
        self.ids = {word: index for index, word in enumerate(self.words)}
        words, emotions = len(self.words), len(config.emotions or [""])
        self.share = nn.Buffer(torch.ones(words))  # of a painting's captions that use the word, on average
        self.regression = nn.Buffer(torch.zeros(words, size))  # from the image to that share, less the average
        self.reliability = nn.Buffer(torch.zeros(words))  # how far that prediction moves between paintings
        self.zero_shot = nn.Buffer(torch.zeros(words, size))
        self.calibration = nn.Buffer(torch.zeros(TERMS))
        self.concreteness = nn.Buffer(torch.zeros(words))
        self.rarity = nn.Buffer(torch.zeros(words))  # inverse document frequency
        self.evidence = nn.Buffer(torch.zeros(emotions, words))  # log P(word | emotion) - log P(word)
        self.log_prior = nn.Buffer(torch.zeros(emotions))
        # How much more two words share a caption than a painting, in nats: high for "red dress", low for synonyms.
        self.affinity = nn.Buffer(torch.zeros(words, words))

    def forward(self, vectors: Tensor) -> Tensor:
        """From each image's unit vector, the chance that a caption of it uses each word: [images, words]."""
        vectors = vectors.to(self.regression.dtype)
        terms = self.terms(self.share + vectors @ self.regression.T, vectors @ self.zero_shot.T)
        return (terms @ self.calibration).float().sigmoid()

    def terms(self, predicted: Tensor, matched: Tensor) -> Tensor:
        """What the calibration weighs, from the regression's and the text tower's view: [images, words, TERMS]."""
        common, lift = self.share.log(), (predicted.clamp(min=0) / self.share + 0.3).log()
        alone = [common, torch.ones_like(common), self.reliability]
        terms = [*alone, lift, lift * common, lift * self.reliability, lift.square(), matched, matched * common]
        return torch.stack(torch.broadcast_tensors(*terms), dim=-1)

    def content(self, text: str) -> list[int]:
        """The words of a text that the planner knows, in order."""
        return [self.ids[word] for word in split_words(text) if word in self.ids]

    def repeats(self, content: Sequence[int]) -> int:
        return len(content) - len({stem(self.words[word]) for word in content})

    def heard(self, content: Sequence[int], emotion: int) -> float:
        """The log-probability of the emotion, by naive Bayes, tempered since words are not independent."""
        belief = 0.8 * self.evidence[:, list(set(content))].sum(1) + 0.5 * self.log_prior
        return float(belief.log_softmax(0)[emotion])

    def outline(self, content: Sequence[int], expected: Tensor, emotion: int) -> list[int]:
        """A random plan that a training caption follows.

        It holds every word that describes, so the model learns to describe nothing that is not planned. At times it
        holds a word that the caption does not use, so the model learns to skip one that does not fit.
        """
        words = torch.tensor(sorted(set(content)), dtype=torch.long, device=expected.device)
        chances = torch.where(self.evidence[emotion, words] > _TELLING, 0.7, 0.2)
        describes = (self.concreteness[words] > _DESCRIPTIVE) | (words < _STOCK_WORDS)
        plan = words[describes | (torch.rand_like(chances) < chances)]
        if len(expected) and torch.rand(()) < 0.3:
            plan = torch.cat([plan, expected.square().multinomial(1)]).unique()
        return plan[torch.randperm(len(plan))].tolist()

    def propose(self, expected: Tensor, emotion: int, count: int) -> list[list[int]]:
        """Different plans for one image: words that describe it and go together, then a word for the feeling."""
        likely, evidence = expected.log(), self.evidence[emotion]
        describing = likely + _FOR_LIFT * (likely - self.share.log()) + _FOR_EVIDENCE * evidence
        describing[(self.concreteness < _DESCRIPTIVE) | (expected < self.share)] = NEVER
        feeling = likely + _FOR_FEELING * evidence
        feeling[(self.concreteness > _CONCRETE) | (evidence < _TELLING)] = NEVER
        plans: list[list[int]] = []
        for described in islice(cycle(_PLAN_SIZES), count):
            plan: list[int] = []
            for worth in [describing] * described + [feeling]:
                together = (worth + self.affinity[plan].sum(0)).masked_fill(
                    (self.affinity[plan] < _CLASH).any(0), NEVER
                )
                if len(together) and together.max() > NEVER / 2:
                    plan.append(word := int(together.argmax()))
                    worth[word] -= len(plan) / 4  # later plans keep the subject and vary the rest
            plans.append(plan)
        return plans

    def fit_to_painting(self, content: Sequence[int], expected: Tensor) -> float:
        """The TF-IDF cosine between a sentence and the captions that are expected of the image."""
        words, wanted = list(set(content)), expected * self.rarity
        rarity = self.rarity[words]
        return float(rarity @ wanted[words] / (rarity.norm() * wanted.norm()).clamp(min=1e-6))

    def invention(self, content: Sequence[int], expected: Tensor) -> float:
        """How far, in nats, the image falls short of those that the sentence's concrete words are said of."""
        words = list(set(content))
        shortfall = self.concreteness[words] - (expected[words] / self.share[words]).log()
        return float(shortfall.clamp(min=0)[self.concreteness[words] > _CONCRETE].sum())
