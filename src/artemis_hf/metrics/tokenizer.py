"""COCO's caption tokenisation without Java: Penn Treebank tokens, in lower case, less most punctuation."""

import re
from collections.abc import Sequence
from typing import Literal

from artemis_hf.metrics.treebank import SPANS_SPACE, scan
from artemis_hf.metrics.validation import as_strings, check_choice

Tokenizer = Literal["ptb", "whitespace"]

# COCO means to drop brackets too, but lists them in upper case and compares after lowering, so they stay.
_DROPPED = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", ""])
_BREAKING_SPACE = re.compile(r"[^\S\xa0]+")  # a PTB token may hold a no-break space
_MAX_REMEMBERED = 500_000


def tokenize(captions: Sequence[str], tokenizer: Tokenizer = "ptb") -> list[str]:
    """Each caption's tokens joined by single spaces. `whitespace` is for text that is tokenised already."""
    captions = as_strings(captions, "captions")
    check_choice(tokenizer, "tokenizer", ("ptb", "whitespace"))
    if tokenizer == "whitespace":
        return [
            _BREAKING_SPACE.sub(" ", text).strip() if "\xa0" in text else " ".join(text.split()) for text in captions
        ]
    # Nearly every token ends at a space, so each distinct run between spaces is scanned once and then looked up.
    spans_space, look_up = SPANS_SPACE.search, _runs.__getitem__
    return [
        _coco_tokens(text) if spans_space(text) else " ".join(filter(None, map(look_up, text.split(" "))))
        for text in captions
    ]


def _coco_tokens(text: str) -> str:
    return " ".join(token for token in map(str.lower, scan(text)) if token not in _DROPPED)


class _Runs(dict[str, str]):
    def __missing__(self, run: str) -> str:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        tokens = self[run] = _coco_tokens(run)
        return tokens


_runs = _Runs()
