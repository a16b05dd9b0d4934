"""Flags: reasons for a reviewer to look at an answer. None of them changes its status."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from rapidfuzz import fuzz, process
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from artemis_hf.studies.database import Settings

FLAGS = ("failed check", "fast", "pasted", "near-duplicate", "contradiction")
MIN_SECONDS = {"label": 8, "contrast": 12, "compare": 2}
NO_IMAGE = "No Image Available"

_ALIKE_PERCENT = 85
_CLEAR_TONE = 0.4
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


def find_flags(
    database: sqlite3.Connection, settings: Settings, lease: sqlite3.Row, answer: Mapping[str, Any], pasted: int
) -> Iterator[tuple[str, str]]:
    """The kind and the reason of each flag, for an answer that is not stored yet."""
    if lease["expected"] and _given(lease, answer) not in (expected := json.loads(lease["expected"])):
        yield "failed check", f"expected {' or '.join(expected)}"
    (least,) = database.execute(
        "SELECT coalesce(min_seconds, ?) FROM controls", [MIN_SECONDS[settings.kind]]
    ).fetchone()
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


@cache
def _analyser() -> SentimentIntensityAnalyzer:
    return SentimentIntensityAnalyzer()


def _given(lease: sqlite3.Row, answer: Mapping[str, Any]) -> str:
    if "speaker" in answer:
        return json.loads(lease["content"])["captions"][answer["speaker"]]
    return answer.get("emotion", NO_IMAGE)
