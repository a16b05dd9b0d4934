"""What the stock `generate` needs to run the `lm` speaker."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import DynamicCache, LogitsProcessor

from .modeling_planner import stem


@dataclass(frozen=True)
class Prompts:
    """Not being a tensor, it passes through `generate` unexpanded."""

    ids: Tensor  # [prompts, tokens], padded on the left
    context: Tensor  # [prompts, 1, size]: the image and the emotion, added to the embedding of every token


@dataclass
class OpenSentences:
    """The language model's cache, without the sentences that have ended: most end long before the last."""

    keys: DynamicCache
    mask: Tensor  # [rows, tokens]
    context: Tensor  # [rows, 1, size]
    owners: Tensor  # [rows]: the sequence that each one belongs to

    def keep(self, rows: Tensor, owners: Tensor) -> None:
        self.keys.batch_select_indices(rows)
        self.mask, self.context, self.owners = self.mask[rows], self.context[rows], owners

    def reorder_cache(self, beam_indices: Tensor) -> None:
        owners, rows = (beam_indices.to(self.owners.device)[:, None] == self.owners).nonzero().T
        self.keep(rows, owners)


@dataclass
class NoWordTwice(LogitsProcessor):
    """Bans a content word once it, or one of its stem, has been said: "the sad woman looks sad"."""

    twins: Tensor  # [tokens, most twins]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        return scores.scatter(1, self.twins[input_ids].flatten(1), -torch.inf)


def twin_tokens(tokenizer: Tokenizer, content_words: Container[str], padding: int) -> Tensor:
    """For each token that is a whole content word, all those with its stem. The rest of a row is padding."""
    families: dict[str, list[int]] = {}
    for token, text in enumerate(tokenizer.decode_batch([[token] for token in range(tokenizer.get_vocab_size())])):
        word = text.strip().lower()
        if word != text and len(word) > 2 and word in content_words:  # after a space, or with a capital
            families.setdefault(stem(word), []).append(token)
    twins = torch.full((tokenizer.get_vocab_size(), max(map(len, families.values()), default=1)), padding)
    for family in families.values():
        twins[family, : len(family)] = torch.tensor(family)
    return twins


def prompt(emotions: list[str] | None, emotion: int, plan: str | None) -> str:
    """Such as "sadness: trees sky lonely; medium", or with no plan, "sadness"."""
    name = emotions[emotion] if emotions else "caption"
    return name if plan is None else f"{name}:{plan}"
