"""METEOR's normalisation and score, with the English parameters of Denkowski and Lavie (2014)."""

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.meteor.lexicon import load_lexicon, require_sources
from artemis_hf.metrics.meteor.paraphrases import load_paraphrases
from artemis_hf.metrics.ragged import Encoded, number
from artemis_hf.metrics.statistics import Statistics

MeteorAverage = Literal["corpus", "sentence"]
"""Whether METEOR is computed from the counts of all items, as COCO does, or is the mean of the items' scores."""

ALPHA, BETA, GAMMA = 0.85, 0.2, 0.6
# Whole numbers, so that sums are exact and equally good references tie.
_CONTENT_WORD, _FUNCTION_WORD = 3, 1  # delta = 0.75
_MATCHER_WEIGHTS = np.array([5, 3, 4, 3])  # exact 1.0, stem 0.6, synonym 0.8, paraphrase 0.6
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


def meteor_statistics(corpus: Corpus, average: MeteorAverage) -> Statistics:
    """Each item takes the statistics of its best reference, the first one on a tie."""
    references = corpus.pair_references
    pair = references.rows
    counts = _count(corpus.tokens, np.column_stack([corpus.pair_prediction[pair], references.values]))
    scores = _meteor(counts)["meteor"]
    best = np.lexsort((-scores, pair))[references.offsets[:-1]][corpus.item_pair]
    return Statistics.of(counts[best], _meteor) if average == "corpus" else Statistics.mean("meteor", scores[best])


def _count(tokens: Encoded, pairs: np.ndarray) -> np.ndarray:
    """Columns: the weight of prediction and of reference, the weight matched in each, words matched, chunks."""
    sources = require_sources()
    # Numba and the stemmer come with the `meteor` extra.
    from snowballstemmer.english_stemmer import EnglishStemmer

    from artemis_hf.metrics.meteor.search import Relations, count_alignments

    lexicon = load_lexicon(sources.jar)
    normalized = Encoded.of(normalize(sentence, lexicon.abbreviations) for sentence in tokens.texts())
    vocabulary, words = normalized.vocabulary, normalized.words
    phrases, paraphrases = load_paraphrases(sources.paraphrases).find(vocabulary, words)
    synonyms = lexicon.synonyms(vocabulary)
    # By its class: `snowballstemmer.stemmer` hands over to any PyStemmer, whose newer rules differ from METEOR's.
    _, stems = number(EnglishStemmer().stemWords(vocabulary))
    relations = Relations(stems, synonyms.values, synonyms.offsets, paraphrases.values, paraphrases.offsets)

    weights = np.where([word in lexicon.function_words for word in vocabulary], _FUNCTION_WORD, _CONTENT_WORD)
    totals = np.bincount(words.rows, weights[words.values], len(words)) * _MATCHER_WEIGHTS[0]
    matched = count_alignments(pairs, words.values, words.offsets, phrases, relations, weights, _MATCHER_WEIGHTS)
    return np.hstack([totals[pairs], matched], dtype=np.float64)


def _meteor(sums: np.ndarray) -> dict[str, np.ndarray]:
    scores = np.zeros(len(sums))
    matched = sums[:, 4] > 0
    prediction, reference, in_prediction, in_reference, words, chunks = sums[matched].T
    precision, recall = in_prediction / prediction, in_reference / reference
    f_mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
    scores[matched] = f_mean * (1 - GAMMA * (chunks / (words / 2)) ** BETA)
    return {"meteor": scores}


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
