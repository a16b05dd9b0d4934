"""The English Snowball stemmer (Porter2) as it stood when METEOR 1.5 was released.

Snowball 3, which PyStemmer ships, revised the rules for words as common as "evening", "added" and "organic".
"""

import re

_VOWELS = "aeiouy"
_IRREGULAR = {
    **{"skis": "ski", "skies": "sky", "dying": "die", "lying": "lie", "tying": "tie", "idly": "idl"},
    **{"gently": "gentl", "ugly": "ugli", "early": "earli", "only": "onli", "singly": "singl"},
    **{word: word for word in ("sky", "news", "howe", "atlas", "cosmos", "bias", "andes")},
}
_NOT_INFLECTED = frozenset(["inning", "outing", "canning", "herring", "earring", "proceed", "exceed", "succeed"])
_DERIVATIONS = {
    **{"tional": "tion", "enci": "ence", "anci": "ance", "abli": "able", "entli": "ent", "izer": "ize"},
    **{"ization": "ize", "ational": "ate", "ation": "ate", "ator": "ate", "alism": "al", "aliti": "al", "alli": "al"},
    **{"fulness": "ful", "ousli": "ous", "ousness": "ous", "iveness": "ive", "iviti": "ive", "biliti": "ble"},
    **{"bli": "ble", "ogi": "og", "fulli": "ful", "lessli": "less", "li": ""},
}
_INNER_DERIVATIONS = {
    **{"tional": "tion", "ational": "ate", "alize": "al", "icate": "ic", "iciti": "ic", "ical": "ic"},
    **{"ful": "", "ness": "", "ative": ""},
}
_RESIDUES = dict.fromkeys(
    re.findall(r"\w+", "al ance ence er ic able ible ant ement ment ent ism ate iti ous ive ize ion"), ""
)
_ONLY_AFTER = {"ogi": "l", "li": "cdeghkmnrt", "ion": "st"}
_LONGEST_SUFFIX = 7

_CONSONANT_Y = re.compile(f"(^|[{_VOWELS}])y")
_SYLLABLE = re.compile(f"[{_VOWELS}][^{_VOWELS}]")
_FIRST_SYLLABLE = re.compile(f"^(?:gener|commun|arsen)|{_SYLLABLE.pattern}")
_SHORT_SYLLABLE = re.compile(f"(?:^[{_VOWELS}][^{_VOWELS}]|[^{_VOWELS}][{_VOWELS}][^{_VOWELS}wxY])$")
_VERB_ENDING = re.compile("(?:eed|ed|ing)(?:ly)?$")
_POSSESSIVE = re.compile("'(?:s'?)?$")


def stem(word: str) -> str:
    if word in _IRREGULAR or len(word) < 3:
        return _IRREGULAR.get(word, word)
    word = _CONSONANT_Y.sub(r"\1Y", word.removeprefix("'"))
    # A suffix may go only if it lies in the region after the first syllable, or for some suffixes the second.
    first = match.end() if (match := _FIRST_SYLLABLE.search(word)) else len(word)
    second = match.end() if (match := _SYLLABLE.search(word, first)) else len(word)

    word = _singular(_POSSESSIVE.sub("", word))
    if word in _NOT_INFLECTED:
        return word
    word = _without_verb_ending(word, first)
    if len(word) > 2 and word[-1] in "yY" and word[-2] not in _VOWELS:
        word = word[:-1] + "i"
    word = _replace_suffix(word, _DERIVATIONS, first)
    word = _replace_suffix(word, _INNER_DERIVATIONS, second if word.endswith("ative") else first)
    word = _replace_suffix(word, _RESIDUES, second)
    silent_e = word.endswith("e") and len(word) > (second if _SHORT_SYLLABLE.search(word[:-1]) else first)
    if silent_e or (word.endswith("ll") and len(word) > second):
        word = word[:-1]
    return word.replace("Y", "y")


def _singular(word: str) -> str:
    if word.endswith("sses"):
        return word[:-2]
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-3] + "ie"
    if word.endswith("s") and not word.endswith(("us", "ss")) and _has_vowel(word[:-2]):
        return word[:-1]
    return word


def _without_verb_ending(word: str, region: int) -> str:
    ending = _VERB_ENDING.search(word)
    if not ending:
        return word
    base = word[: ending.start()]
    if ending[0].startswith("eed"):
        return base + "ee" if len(base) >= region else word
    if not _has_vowel(base):
        return word
    if base[-1] in "bdfgmnprt" and base.endswith(base[-1] * 2):
        return base[:-1]
    if base.endswith(("at", "bl", "iz")) or (len(base) == region and _SHORT_SYLLABLE.search(base)):
        return base + "e"
    return base


def _replace_suffix(word: str, replacements: dict[str, str], region: int) -> str:
    """Only the longest suffix that the word has is considered."""
    for start in range(max(len(word) - _LONGEST_SUFFIX, 0), len(word) - 1):
        if (suffix := word[start:]) in replacements:
            allowed = start >= region and (suffix not in _ONLY_AFTER or word[start - 1] in _ONLY_AFTER[suffix])
            return word[:start] + replacements[suffix] if allowed else word
    return word


def _has_vowel(letters: str) -> bool:
    return any(letter in _VOWELS for letter in letters)
