"""What METEOR's `-norm` does to a sentence: split off punctuation, open up hyphens, undot acronyms, lower the case."""

import re
from collections.abc import Mapping

_LETTERS = r"A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e\ua67e-\ua697"
_WORD = f"0-9{_LETTERS}"
_LETTER = re.compile(f"[{_LETTERS}]")
_PLAIN = re.compile("[a-z0-9 ]*")
_RUN = re.compile(r"[^ \t\n\r\f]+")
_TOKEN = re.compile(r"[^ \xa0\u2000-\u200a\u202f\u205f\u3000]+")

# Applied in order, each in one pass. A match uses up its neighbours, so "a-b-c" keeps its second hyphen.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"([^{_WORD} \t\n\v\f\r.'`,\u2018\u2019-])", r" \1 "),
        (r"(\.{2,})", r" \1 "),
        ("([^0-9]),([^0-9])", r"\1 , \2"),
        ("([0-9]),([^0-9])", r"\1 , \2"),
        ("([^0-9]),([0-9])", r"\1 , \2"),
        (r"[`\u2018\u2019]", "'"),
        (r"[\u201c\u201d]|''", ' " '),
        (r"\u2013", "-"),
        ("--", "-"),
        (f"([{_WORD}.])-([{_WORD}])", r"\1 \2"),
        (f"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (f"([^{_WORD}])'([{_LETTERS}])", r"\1 ' \2"),
        (f"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (f"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
        ("([0-9])'s", r"\1 's"),
    ]
]


def normalize(sentence: str, abbreviations: Mapping[str, bool]) -> list[str]:
    """`abbreviations` keep their full stop: always if they map to True, otherwise only before a number."""
    if _PLAIN.fullmatch(sentence):
        return sentence.split()
    text = f" {sentence} "
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    words = _RUN.findall(text)
    if "." in text:
        words = [
            _place_full_stop(word, following[:1], abbreviations)
            for word, following in zip(words, [*words[1:], ""], strict=True)
        ]
    return _TOKEN.findall(" ".join(words).lower())


def _place_full_stop(word: str, next_initial: str, abbreviations: Mapping[str, bool]) -> str:
    if not word.endswith(".") or not word.strip("."):
        return word
    body = word[:-1]
    if "." in body and _LETTER.search(body):
        return body.replace(".", "")
    if abbreviations.get(body) or "a" <= next_initial <= "z" or (body in abbreviations and "0" <= next_initial <= "9"):
        return word
    return f"{body} ."
