"""Tokenisers: COCO's for English, without Java, and sacrebleu's for other languages.

COCO's gives Penn Treebank tokens, in lower case, less most punctuation. sacrebleu's keep case and punctuation; with
`-words` after their name they drop both, so that a full stop earns nothing.
"""

import random
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Literal, cast, get_args

import regex

from artemis_hf.errors import InputError, one_line
from artemis_hf.languages import is_english, same_language
from artemis_hf.metrics.ragged import Encoded
from artemis_hf.metrics.treebank import SPANS_SPACE, scan
from artemis_hf.metrics.validation import as_strings, check_choice

Tokenizer = Literal[
    "ptb",
    "whitespace",
    "13a",
    "intl",
    "zh",
    "char",
    "ja-mecab",
    "ko-mecab",
    "none",
    "intl-words",
    "zh-words",
    "char-words",
]
"""The names of the tokenizers, which `metrics.tokenize` explains."""
TOKENIZERS: tuple[Tokenizer, ...] = get_args(Tokenizer)

# COCO means to drop brackets too, but lists them in upper case and compares after lowering, so they stay.
_DROPPED = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", ""])
_UNBROKEN = re.compile(r"[\S\xa0]+")  # a PTB token may hold a no-break space
_OTHER_UNSPACED = r"\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_UNSPACED = rf"[\p{{Han}}{_OTHER_UNSPACED}]"
# A run longer than any word, or a shorter one in a caption that has no spaces between words at all.
_UNSEGMENTED = regex.compile(rf"{_UNSPACED}{{14}}|^(?!.*{_UNSPACED} {_UNSPACED}).*{_UNSPACED}{{3}}", regex.DOTALL)
_NOT_CHINESE = regex.compile(f"[{_OTHER_UNSPACED}]")
_LETTERS = regex.compile(r"[\p{L}\p{M}--\p{Variation_Selector}--\p{Me}--\p{ASCII}]", regex.V1)
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}--\p{Variation_Selector}]", regex.V1)
_SAMPLED = 500
_TOLERATED_SHARE = 0.02


class MangledTextWarning(UserWarning):
    """The tokenizer cannot find the words of this script, so the scores mean little. The message names a better one."""


def tokenize(captions: Sequence[str], tokenizer: Tokenizer = "ptb") -> list[str]:
    """Cut captions into tokens as the metrics do.

    Args:
        captions: The texts to cut.
        tokenizer: `ptb` is COCO's for English, which lowers the case and drops most punctuation. `whitespace` is for
            text that is tokenised already. `13a`, `intl`, `zh`, `char`, `ja-mecab`, `ko-mecab` and `none` are
            sacrebleu's, which keep case and punctuation. `intl-words`, `zh-words` and `char-words` drop both.

    Returns:
        Each caption's tokens, joined by single spaces.
    """
    return list(encode_tokens(as_strings(captions, "captions"), tokenizer).texts())


def choose_tokenizer(
    captions: Sequence[str], language: str | None = None, asked: str | None = None
) -> tuple[Tokenizer, list[str]]:
    """The one asked for, or else one that suits the language and the script; and notes for the user."""
    if asked is not None:
        check_choice(asked, "tokenizer", TOKENIZERS)
        return cast(Tokenizer, asked), mangling(captions, asked)
    sample = _sample(captions)
    if _share(sample, _UNSEGMENTED.search) > 0.5 or (language and same_language(language, "zh")):
        chosen: Tokenizer = "char-words" if _share(sample, _NOT_CHINESE.search) > 0.5 else "zh-words"
        reason = "The text has no spaces between its words, so it is segmented by characters"
    elif _share(sample, _loses_letters) > 0.5:
        chosen, reason = "intl-words", "COCO's tokenizer would drop characters of this script"
    elif language and not is_english(sample, language):
        chosen, reason = "intl-words", "The text is not in English"
    else:
        return "ptb", mangling(captions, "ptb")
    return chosen, [f"{reason}: the tokenizer is {chosen}. --tokenizer chooses another.", *mangling(captions, chosen)]


def mangling(captions: Sequence[str], tokenizer: str) -> list[str]:
    """Notes on what the tokeniser would do to these captions that makes their scores meaningless."""
    sample, notes = _sample(captions), []

    def stays_whole(text: str) -> bool:
        return bool(_UNSEGMENTED.search(text) and (not tokenizer.startswith("zh") or _NOT_CHINESE.search(text)))

    if not tokenizer.startswith(("char", "ja-")) and (share := _share(sample, stays_whole)) > _TOLERATED_SHARE:
        notes.append(
            f"{share:.0%} of the captions have no spaces between words, and {tokenizer} leaves them whole. "
            "Segment them first, or use the tokenizer zh-words for Chinese and char-words for other scripts."
        )
    if tokenizer == "ptb" and (share := _share(sample, _loses_letters)) > _TOLERATED_SHARE:
        notes.append(f"The tokenizer ptb drops characters from {share:.0%} of the captions. Use intl-words.")
    return notes


def encode_tokens(captions: list[str], tokenizer: Tokenizer) -> Encoded:
    check_choice(tokenizer, "tokenizer", TOKENIZERS)
    if tokenizer not in ("ptb", "whitespace"):
        return Encoded.of(map(_sacrebleu(tokenizer), captions))
    if tokenizer == "whitespace":
        return Encoded.of(_UNBROKEN.findall(text) if "\xa0" in text else text.split() for text in captions)
    # Nearly every token ends at a space, so each distinct run between spaces is scanned once.
    spans_space = SPANS_SPACE.search
    return Encoded.of([text] if spans_space(text) else text.split(" ") for text in captions).rewrite(_coco_tokens)


@lru_cache(maxsize=200_000)  # training scores the same words at every step
def _coco_tokens(text: str) -> list[str]:
    return [token for token in map(str.lower, scan(text)) if token not in _DROPPED]


@cache
def _sacrebleu(name: str) -> Callable[[str], list[str]]:
    from sacrebleu import BLEU

    try:
        split = BLEU(tokenize=name.removesuffix("-words")).tokenizer
    except RuntimeError as error:  # MeCab is an extra of sacrebleu's, and the message names it
        raise InputError(f"Cannot load the tokenizer {name}: {one_line(error)}") from error
    if not name.endswith("-words"):
        return lambda text: split(text.rstrip()).split()
    return lambda text: list(filter(_WORD.search, split(unicodedata.normalize("NFC", text.lower())).split()))


def _sample(captions: Sequence[str]) -> list[str]:
    """Drawn at random, since languages may take turns in a file."""
    return random.Random(0).sample(captions, min(_SAMPLED, len(captions)))


def _share(captions: list[str], test: Callable[[str], object]) -> float:
    return sum(not text.isascii() and bool(test(text)) for text in captions) / max(len(captions), 1)


def _loses_letters(text: str) -> bool:
    return len(_LETTERS.findall(" ".join(_coco_tokens(text)))) < len(_LETTERS.findall(text))
