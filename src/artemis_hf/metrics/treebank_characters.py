"""The character classes and word lists behind the Treebank rules, found by probing Stanford's tokeniser 3.4.1.

The classes are the insides of a regular expression's `[...]`. A character in none of them, such as any emoji
beyond the Basic Multilingual Plane, ends a token and is dropped.
"""

from itertools import groupby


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
