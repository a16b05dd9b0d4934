"""What a sentence should mention, and which of several finished sentences says it best.

A plan is a few content words in the order of a sentence, such as "trees sky lonely". The planner is counted from the
training set, not learnt: it knows which words people use for such a painting, which words give away an emotion, and
which words they put in one sentence.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .configuration_lm import LmConfig
from .tokenization_words import split_words

PLAN_WORDS = 4
NO_WORD = -1
TERMS = 9

# A word's concreteness is how much likelier, in nats, it is for the paintings that it is said of than for others.
_ALWAYS_PLANNED, _PLANNED, _SOMETIMES_PLANNED = 0.7, 0.5, 0.2
_TELLING = 0.4  # the evidence for an emotion, in nats, that makes a word its feeling

# A plan's worth is the sum over its words of log P(word | image), with these additions.
_FOR_LIFT, _FOR_EVIDENCE, _FOR_A_WORD, _FOR_THE_SAME_EMOTION = 0.5, 1.2, 2.3, 2.0
_FOR_EACH_REUSE = -0.3
_SHORTLIST = 256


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
        self.plans = nn.Buffer(torch.zeros(config.stored_plans, PLAN_WORDS, dtype=torch.long))
        self.plan_emotions = nn.Buffer(torch.zeros(config.stored_plans, dtype=torch.long))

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

    def outline(self, content: Sequence[int], emotion: int, vary: bool = False) -> list[int]:
        """The plan that a finished sentence follows: its most concrete words and its feeling.

        Training can `vary` it, but shows every concrete word. So the model learns to name nothing that is not planned.
        """
        words = list(dict.fromkeys(content))
        if not words:
            return []
        concrete = dict(zip(words, self.concreteness[words].tolist(), strict=True))
        evidence = dict(zip(words, self.evidence[emotion, words].tolist(), strict=True))
        least, most = (_ALWAYS_PLANNED, PLAN_WORDS) if vary else (_PLANNED, PLAN_WORDS - 1)
        kept = set(sorted((word for word in words if concrete[word] > least), key=concrete.__getitem__)[-most:])
        if evidence[feeling := max(words, key=evidence.__getitem__)] > _TELLING and not (vary and torch.rand(()) < 0.4):
            kept.add(feeling)
        if vary:
            kept |= {word for word in words if concrete[word] > _SOMETIMES_PLANNED and torch.rand(()) < 0.4}
        return [word for word in words if word in kept]

    def propose(self, expected: Tensor, emotion: int, count: int) -> list[list[int]]:
        """Different plans for one image: those of training captions whose words suit it and the emotion best."""
        if not len(self.plans):
            return [[] for _ in range(count)]
        lift = (expected / self.share).log()
        worth = expected.log() + _FOR_LIFT * lift + _FOR_EVIDENCE * self.evidence[emotion] + _FOR_A_WORD
        totals = (worth[self.plans] * (self.plans != NO_WORD)).sum(1)
        totals += _FOR_THE_SAME_EMOTION * (self.plan_emotions == emotion)
        totals, rows = totals.topk(min(_SHORTLIST, len(totals)))
        totals, plans, chosen = totals.cpu(), self.plans[rows].cpu(), []
        for _ in range(count):
            plan = plans[totals.argmax()]
            chosen.append(plan := plan[plan != NO_WORD])
            shared = torch.isin(plans, plan)
            nothing_new = (shared | (plans == NO_WORD)).all(1)
            totals = totals + _FOR_EACH_REUSE * shared.sum(1) - 100 * nothing_new
        return [plan.tolist() for plan in chosen]

    def fit_to_painting(self, content: Sequence[int], expected: Tensor) -> float:
        """The TF-IDF cosine between a sentence and the captions that are expected of the image."""
        words, wanted = list(set(content)), expected * self.rarity
        rarity = self.rarity[words]
        return float(rarity @ wanted[words] / (rarity.norm() * wanted.norm()).clamp(min=1e-6))

    def invention(self, content: Sequence[int], expected: Tensor) -> float:
        """How far, in nats, the image falls short of those that the sentence's concrete words are said of."""
        words = list(set(content))
        shortfall = self.concreteness[words] - (expected[words] / self.share[words]).log()
        return float(shortfall.clamp(min=0)[self.concreteness[words] > _ALWAYS_PLANNED].sum())
