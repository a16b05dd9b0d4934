"""A Penn Treebank scanner that behaves like the one COCO runs in Java.

At each position the rule with the longest match wins, the earlier one on a tie. A rule's token is its first group
if it has one: what it matches beyond that counts towards its length, but is scanned again.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

from artemis_hf.metrics import treebank_characters as chars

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
_ABBREVIATED = rf"(?:[A-Za-z]|{chars.TITLES}|{chars.ABBREVIATIONS}|{chars.BEFORE_NUMBER})\."
# A shortcut past the rules for what most text is made of: a bare word, or the one mark that closes it.
_PLAIN = re.compile(
    rf"(?!(?i:{_FUSED}))(?:[A-Za-z]+(?=[,;:!?]? )|(?!{_ABBREVIATED})[A-Za-z]+(?=\. ))|[,;:!?](?= )|\.(?= [^.])"
)
_PARENTHESES = str.maketrans({"(": "-LRB-", ")": "-RRB-", " ": "\xa0"})
_QUOTES = str.maketrans(chars.QUOTES)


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
    letter = rf"(?:[{chars.LETTERS}{chars.MARKS}]|&[aeiouAEIOU](?i:acute|grave|uml);)"
    alpha, alnum = f"[{chars.LETTERS}]", rf"(?:[{chars.LETTERS}\d])"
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
            rf"((?:{chars.ABBREVIATIONS})\.)(?s:..)",
            rf"([A-Za-z])\.\s+(?:{chars.SENTENCE_OPENERS}|{tag})\s",
            rf"(?:{chars.TITLES}|{initials}|[A-Za-z])\.",
            rf"({chars.BEFORE_NUMBER}\.)\s?\d",
            rf"((?:{letter}|\d)+(?:\.(?:{letter}|\d)+)*\.{chars.FILE_TYPES})[\s.,!?]",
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
        *rules(
            lambda token: chars.RESPELLED[token.lower()],
            f"(?i:{'|'.join(map(re.escape, chars.RESPELLED))})",
        ),
        *rules(_straight_quotes, r"''?|[`\x91-\x94\xab\xbb\u2018-\u201f\u2039\u203a]{1,2}"),
        *rules(_verbatim, rf"[?!]+|-+|\*+|(?:\\\*){{1,3}}|@+|#+|_+|<<|>>|[{chars.SYMBOLS}]"),
    ]
