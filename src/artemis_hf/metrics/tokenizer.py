"""COCO's caption tokenisation without Java: Penn Treebank tokens, in lower case, less most punctuation."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from artemis_hf.metrics.ragged import Encoded
from artemis_hf.metrics.treebank import SPANS_SPACE, scan
from artemis_hf.metrics.validation import as_strings, check_choice

Tokenizer = Literal["ptb", "whitespace"]

# COCO means to drop brackets too, but lists them in upper case and compares after lowering, so they stay.
_DROPPED = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", ""])
_UNBROKEN = re.compile(r"[\S\xa0]+")  # a PTB token may hold a no-break space


def tokenize(captions: Sequence[str], tokenizer: Tokenizer = "ptb") -> list[str]:
    """Each caption's tokens joined by single spaces. `whitespace` is for text that is tokenised already."""
    return list(encode_tokens(as_strings(captions, "captions"), tokenizer).texts())


def encode_tokens(captions: list[str], tokenizer: Tokenizer) -> Encoded:
    check_choice(tokenizer, "tokenizer", ("ptb", "whitespace"))
    if tokenizer == "whitespace":
        return Encoded.of(_UNBROKEN.findall(text) if "\xa0" in text else text.split() for text in captions)
    # Nearly every token ends at a space, so each distinct run between spaces is scanned once.
    spans_space = SPANS_SPACE.search
    return Encoded.of([text] if spans_space(text) else text.split(" ") for text in captions).rewrite(_coco_tokens)


@lru_cache(maxsize=200_000)  # training scores the same words at every step
def _coco_tokens(text: str) -> list[str]:
    return [token for token in map(str.lower, scan(text)) if token not in _DROPPED]
