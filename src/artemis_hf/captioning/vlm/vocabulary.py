"""The words that a speaker who describes first may not write."""

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedTokenizerBase

# People show it their families. Its training leaves these out, but its base model knows them.
_OFFENSIVE = """
naked nude nudes nudity topless breast breasts nipple nipples buttocks genitals penis vagina sex sexy sexual sexually
erotic sensual seductive porn pornography pornographic ugly fat obese deformed hideous stupid
"""
_REPEATABLE = "the and her his its their they that this with them are for from like into"


def offensive_tokens(tokenizer: PreTrainedTokenizerBase) -> list[list[int]]:
    """For `bad_words_ids`."""
    spellings = [f" {form}" for word in _OFFENSIVE.split() for form in (word, word.capitalize())]
    return tokenizer(spellings, add_special_tokens=False).input_ids


class NoRepeatedWords(LogitsProcessor):
    """A small model goes round in circles: "full of energy and energy". A content word may come only once."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        for row, tokens in enumerate(input_ids.tolist()):
            scores[row, [token for token in tokens if self._is_content(token)]] = -torch.inf
        return scores

    def _is_content(self, token: int) -> bool:
        text = str(self.tokenizer.decode([token]))
        word = text[1:].lower()
        return text.startswith(" ") and len(word) > 2 and word.isalpha() and word not in _REPEATABLE.split()
