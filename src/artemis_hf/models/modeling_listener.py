"""A listener that steers a speaker, word by word, towards this painting and this emotion.

Left alone, a speaker prefers words that are likely for any painting. The listener knows which words people use for
paintings like this one, and which words give away an emotion. It is counted from the training set, not learnt.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import LogitsProcessor

_RIDGE = 1.5
_EVEN_COUNTS = 20  # added to every word, shared among the emotions, so that a rare word proves little
_WORDS_TO_COME = 40  # their squared rarity: without it, the first word would decide the cosine
_MOST_FOR_A_WORD = 6  # nats. Where captions are very predictable, more would override the grammar


class Listener(nn.Module):
    """Until it is fitted, it has no preferences."""

    def __init__(self, words: int, size: int, emotions: int) -> None:
        super().__init__()
        self.rarity = nn.Buffer(torch.zeros(words))  # inverse document frequency
        self.weight, self.bias = nn.Buffer(torch.zeros(words, size)), nn.Buffer(torch.zeros(words))
        self.evidence = nn.Buffer(torch.zeros(emotions, words))  # log P(word | emotion) - log P(word)
        self.typical_length = nn.Buffer(torch.zeros(()))

    def forward(self, vectors: Tensor) -> Tensor:
        """From each image's vector, the mean TF-IDF vector that its captions should have: [images, words]."""
        return normalize(vectors.float()) @ self.weight.float().T + self.bias

    def fit(self, vectors: Tensor, captions: Any, first_word: int) -> None:
        """Ridge regression from `vectors`, and naive Bayes. Ids below `first_word` are special tokens."""
        words, lengths = len(self.rarity), captions.starts.diff()
        pairs = torch.arange(len(lengths)).repeat_interleave(lengths) * words + captions.tokens
        pairs = pairs[captions.tokens >= first_word].unique()  # a word counts once in a caption
        caption, word = pairs // words, pairs % words
        painting = captions.paintings[caption]

        seen_in = ((painting * words + word).unique() % words).bincount(minlength=words)
        rarity = (len(vectors) / seen_in.clamp(min=1)).log() * (seen_in > 0)
        norms = caption.bincount(rarity[word].square(), len(lengths)).sqrt().clamp(min=1e-6)
        shares = (rarity[word] / norms[caption] / captions.paintings.bincount()[painting]).float()
        targets = torch.sparse_coo_tensor(
            torch.stack([word, painting]), shares, (words, len(vectors)), check_invariants=False
        )
        inputs = normalize(vectors.float().cpu())
        mean = inputs.mean(0)
        inputs -= mean
        weight = torch.linalg.solve(inputs.T @ inputs + _RIDGE * torch.eye(len(mean)), (targets @ inputs).T).T

        self.rarity.copy_(rarity)
        self.weight.copy_(weight)
        self.bias.copy_(word.bincount(shares, words) / len(vectors) - weight @ mean)
        self.typical_length.copy_(lengths.median() - 2)
        if len(self.evidence):
            counts = (captions.emotions[caption] * words + word).bincount(minlength=self.evidence.numel())
            counts = counts.view_as(self.evidence)
            share = (counts.sum(1, keepdim=True) + 1) / (counts.sum() + len(counts))
            self.evidence.copy_(
                ((counts / share + _EVEN_COUNTS) / (counts.sum(0) + _EVEN_COUNTS)).log() * (seen_in > 0)
            )


@dataclass
class Guidance(LogitsProcessor):
    """Adds to each word's log-probability what the word would gain with the listener.

    Over a caption the gains add up to `painting` times its TF-IDF cosine with the expected captions, plus `emotion`
    times the log-probability of the emotion, plus `length` for each word up to the typical number.
    """

    listener: Listener
    expected: Tensor  # [images, words]
    emotion_ids: Tensor | None
    painting: float
    emotion: float
    length: float
    end_id: int

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        each, rarity = len(input_ids) // len(self.expected), self.listener.rarity.float()
        said = torch.zeros_like(scores).scatter_add_(1, input_ids, torch.ones_like(input_ids, dtype=scores.dtype))
        new = said == 0

        overlap = (self.expected * rarity).repeat_interleave(each, dim=0)
        so_far = (overlap * ~new).sum(1, keepdim=True)
        norm = (said * rarity).square().sum(1, keepdim=True) + _WORDS_TO_COME
        cosine_gain = (so_far + overlap * new) / (norm + (2 * said + 1) * rarity.square()).sqrt() - so_far / norm.sqrt()
        gain = (self.painting * cosine_gain).clamp(max=_MOST_FOR_A_WORD)

        if self.emotion_ids is not None and len(evidence := self.listener.evidence.float()):
            belief = ((~new).float() @ evidence.T).softmax(1)  # [sequences, emotions]
            asked = evidence[self.emotion_ids.to(evidence.device).repeat_interleave(each)]
            gain += self.emotion * (asked - (belief @ evidence.exp()).log()) * new

        gain += self.length * (input_ids.shape[1] <= self.listener.typical_length)
        gain[:, self.end_id] = 0
        return scores + gain
