"""Tokenisers: COCO's for English, without Java, and sacrebleu's for other languages."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import Literal, cast, get_args

import regex

from artemis_hf.errors import InputError, one_line
from artemis_hf.languages import is_english, same_language
from artemis_hf.metrics.corpus import Encoded
from artemis_hf.metrics.validation import as_strings, check_choice, composed

Tokenizer = Literal[
    "ptb", "whitespace", "13a", "intl", "zh", "char", "ja-mecab", "ko-mecab", "none",
    "intl-words", "zh-words", "char-words",
]  # fmt: skip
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
_FOREIGN_LETTER = regex.compile(r"[\p{L}\p{M}--\p{Variation_Selector}--\p{Me}--\p{ASCII}]", regex.V1)
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}--\p{Variation_Selector}]", regex.V1)
_SAMPLED = 500
_TOLERATED_SHARE = 0.02


class MangledTextWarning(UserWarning):
    """The tokenizer cannot find the words of this script, so the scores mean little. The message names a better one."""


def tokenize(captions: Sequence[str], tokenizer: Tokenizer = "ptb") -> list[str]:
    """Cut captions into tokens as the metrics do, and join each one's by single spaces.

    Args:
        captions: The texts to cut.
        tokenizer: `ptb` is COCO's for English, which lowers the case and drops most punctuation. `whitespace` is for
            text that is tokenised already. `13a`, `intl`, `zh`, `char`, `ja-mecab`, `ko-mecab` and `none` are
            sacrebleu's, which keep case and punctuation. `intl-words`, `zh-words` and `char-words` drop both.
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
    captions = list(map(composed, captions))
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
    return lambda text: list(filter(_WORD.search, split(composed(text.lower())).split()))


def _sample(captions: Sequence[str]) -> list[str]:
    """Drawn at random, since languages may take turns in a file."""
    return list(map(composed, random.Random(0).sample(captions, min(_SAMPLED, len(captions)))))


def _share(captions: list[str], test: Callable[[str], object]) -> float:
    return sum(not text.isascii() and bool(test(text)) for text in captions) / max(len(captions), 1)


def _loses_letters(text: str) -> bool:
    return len(_FOREIGN_LETTER.findall(" ".join(_coco_tokens(text)))) < len(_FOREIGN_LETTER.findall(text))


# A Penn Treebank scanner that behaves like the one COCO runs in Java, found by probing Stanford's tokeniser 3.4.1.
# At each position the rule with the longest match wins, the earlier one on a tie. A rule's token is its first group
# if it has one: what it matches beyond that counts towards its length, but is scanned again.
# The character classes are the insides of a regular expression's `[...]`. A character in none of them, such as any
# emoji beyond the Basic Multilingual Plane, ends a token and is dropped.
def _ranges(hexadecimal: str) -> str:
    return "".join("-".join(rf"\u{end:0>4}" for end in span.split("-")) for span in hexadecimal.split())


def _letters() -> str:
    runs = (list(run) for is_letter, run in groupby(map(chr, range(0x10000)), str.isalpha) if is_letter)
    return "".join(f"{run[0]}-{run[-1]}" for run in runs)


LETTERS = _letters()

MARKS = _ranges(
    "ad 2c2-2c5 2d2-2df 2e5-36f 375 378-379 384-385 3f6 483-487 55a-55f 591-5bd 5bf 5c1-5c2 5c4-5c5 5c7 615-61a "
    "64b-65e 670 6d6-6e4 6e7-6ed 6fd-6fe 70f 711 730-74c 7a6-7b0 7eb-7f3 900-903 93c 93e-94e 951-955 962-963 981-983 "
    "9bc 9be-9c4 9c7-9c8 9cb-9cd 9d7 9e2-9e3 a01-a03 a3c a3e-a4f a81-a83 abc abe-acf b82 bbe-bc2 bc6-bc8 bca-bcd "
    "c01-c03 c3e-c56 d3e-d44 d46-d48 e31 e34-e3a e47-e4e eb1 eb4-ebc ec8-ecd"
)
"""Accents and vowel signs, which continue a plain word but not a compound."""

SYMBOLS = _ranges(
    "24-26 2a-2c 2e-2f 3a-3e 5c 5e 7c 7e a1 a5-a9 ac ae-b4 b6-b9 bf d7 f7 37e 387 589 5be 5c0 5c3 5c6 5f3-5f4 600-603 "
    "606-60c 614 61b 61e-61f 66a 66d 6d4 700-70d 7f6-7f8 964-965 e3f e4f 1fbd 2016-2017 201a 201e-2023 2030-2038 203b "
    "203e-2042 2044 2070 2074-207e 2080-208e 20a4 2100-2101 2103-2106 2108-2109 2114 2116-2118 211e-2123 2125 2127 "
    "2129 212e 213a-213b 2140-2144 214a-214d 214f 2155-215e 2190-2bff 3001-3002 3012 30fb ff01-ff0f ff1a-ff20 "
    "ff3b-ff40 ff5b-ff65 ffe0-ffe1 ffe5-ffe6"
)
"""Characters that are tokens by themselves."""

BRACKETS = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}

QUOTES = {
    **dict.fromkeys("\x91\u2018\u201b\u2039", "`"),
    **dict.fromkeys("\x92\u2019\u203a", "'"),
    **dict.fromkeys("\x93\xab\u201c", "``"),
    **dict.fromkeys('\x94\xbb\u201d"', "''"),
}

RESPELLED = {
    **BRACKETS,
    **dict.fromkeys("\x80\xa4\u20a0\u20ac", "$"),
    **dict.fromkeys("\x96\x97\u2013\u2014\u2015", "--"),
    **{"\xa2": "cents", "\xa3": "#", "\xbc": "1/4", "\xbd": "1/2", "\xbe": "3/4", "\u2153": "1/3", "\u2154": "2/3"},
    **{"\u2026": "...", '"': "''", "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": "''", "&apos;": "'"},
    **{"&nbsp;": "", "&mdash;": "--", "&ndash;": "--", "&md;": "--"},
}


def _any_case(words: str) -> str:
    return f"(?i:{'|'.join(words.split())})".replace(".", r"\.")


def _capitalised(words: str) -> str:
    return f"(?=[A-Z]){_any_case(words)}"


TITLES = "(?i:m)[ft](?i:g)|" + _any_case(
    "a.k.a adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det dr drs elec ens ft "
    "gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms msgr mt natl pfc ph pres prof profs pvt rep "
    "reps rev sen sens sfc sgt spc st ste supt supts treas vs wm"
)
"""Abbreviations that lead into a name."""

ABBREVIATIONS = "|".join(
    [
        _any_case(
            "al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak dec ed.d esq est "
            "etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich minn mo mon mont neb nev "
            "nov oct okla penn ph.d plc rd rt sep sept seq sq sr sys tel tenn thu tue tues univ va vt wed wis wisc wyo"
        ),
        _capitalised("ark az del ill la mass miss ore pa tex wash"),
        "(?i:pp?t)[ey](?i:s)?",
    ]
)
"""Abbreviations that may also end a sentence."""

BEFORE_NUMBER = _any_case("art ca fig figs no nos op pp prop")

SENTENCE_OPENERS = _capitalised(
    "a about according additionally after an as at but earlier he her here however if in it last many more mr. ms. "
    "now once one other our she since so some such that the their then there these they this we what when while yet you"
)
"""After one of these, the full stop of a single letter ended a sentence rather than an initial."""

FILE_TYPES = _any_case(
    "bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php pl png ppt ps py sql "
    "tar txt wav x xml zip"
)


SPANS_SPACE = re.compile(
    r"[\d.<)](?:"
    r"(?<=[\d)]) \d"  # fractions and telephone numbers
    r"|(?<=\.)\s\d|(?<=\.) \. \."  # "no. 5", spaced ellipses
    r"|(?<=(?<![A-Za-z])[A-Za-z]\.)\s+[A-Z<]"  # an initial, or the end of a sentence
    r"|(?<=<)[!?/A-Za-z].*>)"  # markup
)
"""Finds every text in which a rule could reach across a space."""

_Rule = tuple[re.Pattern[str], Callable[[str], str]]

_FUSED = "can(?=not)|gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me)"
_ABBREVIATED = rf"(?:[A-Za-z]|{TITLES}|{ABBREVIATIONS}|{BEFORE_NUMBER})\."
# A shortcut past the rules for what most text is made of: a bare word, or the one mark that closes it.
_PLAIN = re.compile(
    rf"(?!(?i:{_FUSED}))(?:[A-Za-z]+(?=[,;:!?]? )|(?!{_ABBREVIATED})[A-Za-z]+(?=\. ))|[,;:!?](?= )|\.(?= [^.])"
)
_PARENTHESES = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "\xa0"})
_QUOTES = str.maketrans(QUOTES)


def scan(text: str) -> Iterator[str]:
    text = " ".join(text.splitlines()) + " \n"
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
        elif plain := _PLAIN.match(text, position):
            yield plain[0]
            position = plain.end()
        elif matches := [(match, spell) for pattern, spell in _rules() if (match := pattern.match(text, position))]:
            match, spell = max(matches, key=lambda candidate: candidate[0].end())
            token = match[match.lastindex or 0]
            yield spell(token)
            position += len(token)
        else:
            position += 1


def _verbatim(token: str) -> str:
    return token.replace(" ", "\xa0")


def _without_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "")


def _straight_quotes(token: str) -> str:
    return token.replace("&apos;", "'").translate(_QUOTES)


def _named_parentheses(token: str) -> str:
    return token.translate(_PARENTHESES)


@cache
def _rules() -> list[_Rule]:
    letter = rf"(?:[{LETTERS}{MARKS}]|&[aeiouAEIOU](?i:acute|grave|uml);)"
    alpha, alnum = f"[{LETTERS}]", rf"(?:[{LETTERS}\d])"
    word = rf"{letter}(?:{letter}|\d)*(?:[.!?]{letter}(?:{letter}|\d)*)*"
    apostrophe, curly = r"(?:['\x92\u2019]|&apos;)", r"(?:[\x92\u2019]|&apos;)"
    any_apostrophe = r"(?:['`\x91\x92\u2018\u2019\u201b]|&apos;)"
    auxiliary = "(?i:[smd]|re|ve|ll)"
    negation = f"[nN]{any_apostrophe}[tT]"
    part = f"(?:[dDoOlL]{any_apostrophe}{alnum})?{alnum}+"
    compound = rf"{part}(?:[-_\u058a\u2010\u2011]{part})*"
    initials = r"[A-Za-z](?:\.[A-Za-z])+"
    hyphenated = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*(?:-(?:{initials}\.|[A-Za-z0-9\xad]+))+"
    company = r"[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+"
    slashed = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
    url_path = r"""[^ \t\n"<>|()]+[^ \t\n"<>|.!?(){},-]"""
    tag_name = "[A-Za-z][A-Za-z0-9_:.-]*"
    tag = rf"""<(?:[!?][A-Za-z-][^>\n]*|{tag_name}(?: +{tag_name}(?: *= *(?:'[^']*'|"[^"]*"))?)* */?|/{tag_name}) *>"""
    eye = "[-^x=~<>']"

    def rules(spell: Callable[[str], str], *patterns: str) -> list[_Rule]:
        return [(re.compile(pattern), spell) for pattern in patterns]

    return [
        # Contractions and clitics
        *rules(_verbatim, f"(?i:(?=cannot)(can)...|({_FUSED})..)", "(?i:('t)(?:is|was))", r"(?i:c\+\+|[cf]#)", tag),
        *rules(
            _without_soft_hyphens,
            f"({word}){apostrophe}{auxiliary}",
            rf"([A-Za-z\xad]*[A-MO-Za-mo-z]\xad*){negation}",
            word,
        ),
        # Words that keep their apostrophe
        *rules(
            _verbatim,
            f"{apostrophe}(?i:n{apostrophe}|em|till?|cause|[2-9]0s)|{curly}[nN]",
            r"('[nN])\s",
            f"(?i:[ldj]|dunkin|somethin|ol){apostrophe}",
            f"[A-HJ-XZn]{any_apostrophe}{alpha}{{2,}}",
            f"{alpha}+[aeiouyAEIOUY]{any_apostrophe}[aeiouA-Z]{alpha}*",
            rf"(?i:cont'd\.|nor'easter|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|o{any_apostrophe}o|cap'n|c'est)",
            f"([yY]{apostrophe}){alpha}",
        ),
        # Addresses
        *rules(
            _verbatim,
            r"""(?i:https?)://[^ \t\n"<>|(){}]+[^ \t\n"<>|.!?(){},-]""",
            rf"""(?i:www)\.(?:[^ \t\n"<>|.!?(){{}},]+\.)+[a-zA-Z]{{2,4}}(?:/{url_path})?""",
            rf"""(?:[^ \t\n"`'<>|.!?(){{}}$,-_]+\.)+(?i:com|net|org|edu)(?:/{url_path})?""",
            r"""(?:<|&lt;)?[a-zA-Z0-9][^\s"<>|(){}]*@(?:[^\s"<>|(){}.]+\.)*[^\s"<>|(){}.]+>?""",
            f"@[a-zA-Z_][a-zA-Z_0-9]*|#{letter}+",
        ),
        *rules(_straight_quotes, f"('{auxiliary})[^A-Za-z]", f"{curly}{auxiliary}", negation),
        # Numbers
        *rules(
            _verbatim,
            r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}",
            r"[\u207a\u207b\u208a\u208b]?(?:[\u2070\xb9\xb2\xb3\u2074-\u2079]+|[\u2080-\u2089]+)",
            r"(?:\d{1,4}[- \xa0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}",
            rf"({apostrophe}[0-9][0-9])\s",
            r"[A-Z]*\$",
        ),
        *rules(_without_soft_hyphens, r"[-+]?(?:\d*(?:[.:,\xad\u066b\u066c]\d+)+|\d+)"),
        *rules(
            _named_parentheses,
            r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0])?[0-9]{2,4}[- \xa0])"
            r"[0-9]{3,4}[- \xa0]?[0-9]{3,5}",
            r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}",
        ),
        # Abbreviations keep their full stop
        *rules(
            _verbatim,
            rf"((?:{ABBREVIATIONS})\.)(?s:..)",
            rf"([A-Za-z])\.\s+(?:{SENTENCE_OPENERS}|{tag})\s",
            rf"(?:{TITLES}|{initials}|[A-Za-z])\.",
            rf"({BEFORE_NUMBER}\.)\s?\d",
            rf"((?:{letter}|\d)+(?:\.(?:{letter}|\d)+)*\.{FILE_TYPES})[\s.,!?]",
        ),
        *rules(
            _without_soft_hyphens,
            *(rf"((?:{stem})\.)[,;:\u3001]" for stem in (word, compound, hyphenated, company)),
            hyphenated,
        ),
        # Compounds
        *rules(
            _verbatim,
            compound,
            rf"{slashed}(?:\\?/{slashed}){{1,2}}",
            r"(?i:-(?:[lr][rcs]b)-|pro-|anti-|s&p-500|s&ls|c\.d\.s)",
            r"(?i:(?:canada|sino|korean|eu|japan|non)-u\.s\.|u\.s\.-u\.(?:k|s\.s\.r)\.)",
            r"&(?i:ht|tl|ur|lr|qc|ql|qr|odq|cdq|#[0-9]+);",
        ),
        *rules(lambda token: token.replace("&amp;", "&"), company),
        # Emoticons and punctuation
        *rules(
            _named_parentheses,
            r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]",
            rf"{eye}_{eye}|\({eye}[_.]?{eye}\)|\([\^x=~<>']-[\^x=~<>'`]\)",
        ),
        *rules(lambda _: "...", r"\.{3,5}|(?:\.[ \xa0]){2,4}\.|-{2,4}"),
        *rules(lambda token: RESPELLED[token.lower()], f"(?i:{'|'.join(map(re.escape, RESPELLED))})"),
        *rules(_straight_quotes, r"''?|[`\x91-\x94\xab\xbb\u2018-\u201f\u2039\u203a]{1,2}"),
        *rules(_verbatim, rf"[?!]+|-+|\*+|(?:\\\*){{1,3}}|@+|#+|_+|<<|>>|[{SYMBOLS}]"),
    ]
