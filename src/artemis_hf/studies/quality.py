"""What counts as an explanation and as a name, and flags, which are reasons for a reviewer to look at an answer."""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from rapidfuzz import fuzz, process
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from artemis_hf.errors import InputError
from artemis_hf.studies.database import Settings

FLAGS = ("failed check", "fast", "pasted", "near-duplicate", "contradiction")
MIN_SECONDS = {"label": 8, "contrast": 12, "compare": 2}
NO_IMAGE = "No Image Available"

_ALIKE_PERCENT = 85
_CLEAR_TONE = 0.4
_analyser = cache(SentimentIntensityAnalyzer)
# Copies come from oneself, from others at work at the same time, or from others who had the same picture.
_LIKELY_SOURCES = """
SELECT json_group_object(id, words) FROM (
    SELECT * FROM (SELECT id, words FROM answers ORDER BY id DESC LIMIT 300)
    UNION SELECT * FROM (SELECT id, words FROM answers WHERE image = :image ORDER BY id DESC LIMIT 100)
    UNION SELECT * FROM (
        SELECT id, words FROM leases JOIN answers USING (token) WHERE annotator = :name AND state = 'answered'
        ORDER BY leases.rowid DESC LIMIT 200
    )
) WHERE words IS NOT NULL
"""
MAX_CHARACTERS = 1000
_MAX_NAME = 100
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")


def find_flags(
    database: sqlite3.Connection, settings: Settings, lease: sqlite3.Row, answer: Mapping[str, Any], pasted: int
) -> Iterator[tuple[str, str]]:
    """The kind and the reason of each flag, for an answer that is not stored yet."""
    expected = json.loads(lease["expected"] or "[]")
    if expected and not lease["removed"] and _given(lease, answer) not in expected:
        yield "failed check", f"expected {' or '.join(expected)}"
    query = "SELECT coalesce(min_seconds, ?) FROM controls"
    (least,) = database.execute(query, [MIN_SECONDS[settings.kind]]).fetchone()
    if answer["seconds"] is not None and answer["seconds"] < least:
        yield "fast", f"{answer['seconds']:.1f} s, under {least:g} s"
    if not (text := answer.get("explanation")):
        return
    if 2 * pasted >= len(text):
        yield "pasted", f"{min(pasted, len(text))} of {len(text)} characters"
    (sources,) = database.execute(_LIKELY_SOURCES, {"image": answer["image"], "name": lease["annotator"]}).fetchone()
    if copied := closest_copy(answer["words"], json.loads(sources)):
        yield "near-duplicate", f"{copied[0]:.0f}% like answer {copied[1]}"
    if contradicts(text, sentiment := settings.emotions.sentiment(answer["emotion"])):
        yield "contradiction", f"the emotion is {sentiment}, and the words are not"


def closest_copy(words: str, others: Mapping[str, str]) -> tuple[float, str] | None:
    """How alike the nearest of the `others` is, and its key, if few letters or only the order of the words differ."""
    found = (
        process.extractOne(words, others, scorer=scorer, score_cutoff=_ALIKE_PERCENT)
        for scorer in (fuzz.ratio, fuzz.token_sort_ratio)
    )
    return max(((match[1], match[2]) for match in found if match), default=None)


def contradicts(text: str, sentiment: str) -> bool:
    """Whether English words clearly have the other sentiment, by VADER's lexicon and rules."""
    direction = {"positive": 1, "negative": -1}.get(sentiment, 0)
    return direction * _analyser().polarity_scores(text)["compound"] <= -_CLEAR_TONE


def _given(lease: sqlite3.Row, answer: Mapping[str, Any]) -> str:
    if "speaker" in answer:
        return json.loads(lease["content"])["captions"][answer["speaker"]]
    return answer.get("emotion", NO_IMAGE)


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
