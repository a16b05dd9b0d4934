"""What counts as an explanation, and as a name."""

import re
import unicodedata

from artemis_hf.errors import InputError

MAX_CHARACTERS = 1000
_MAX_NAME = 100
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")


def check_explanation(text: str | None, min_words: int) -> tuple[str, str]:
    """The explanation on one line, and its words alone, by which repeats are found."""
    if len(text or "") > MAX_CHARACTERS:
        raise InputError(f"The explanation is over the limit of {MAX_CHARACTERS:,} characters. Please shorten it.")
    text = on_one_line(text or "")
    plain = unicodedata.normalize("NFKC", re.sub("['\u2019]", "", text)).casefold()
    words = "".join(letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in plain).split()
    if (count := len(set(_WORD.findall(" ".join(words))))) < min_words:
        raise InputError(
            f"The explanation is too short: it needs {min_words} different words and has {count}. "
            "Please say what in the picture makes you feel that way."
        )
    return text, " ".join(words)


def check_name(name: str | None) -> str:
    """One spelling for each person, so that `Ann` and `ann ` do not count as two."""
    if len(name or "") > _MAX_NAME or not (name := on_one_line(name or "")):
        raise InputError(f"Please give a name, of at most {_MAX_NAME} characters.")
    return unicodedata.normalize("NFKC", name).casefold()


def on_one_line(text: str) -> str:
    """Control characters, and halves of a broken emoji, would not survive a CSV file."""
    return " ".join("".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text).split())
