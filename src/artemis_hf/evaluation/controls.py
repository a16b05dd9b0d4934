"""The rows that show what a score is worth."""

import random
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from artemis_hf import metrics
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import FEELINGS
from artemis_hf.evaluation.panel import Panel
from artemis_hf.evaluation.protocols import PROTOCOLS, Exam, Item, build_exam
from artemis_hf.evaluation.scoring import Result

_MAX_CANDIDATES, _MAX_ITEMS, _SHORTLIST = 50_000, 2_000, 40


def score_controls(data: PreparedDataset, exam: Exam, panel: Panel, notes: list[str]) -> list[Result]:
    controls = []
    if {"train", "validation"} <= set(data.splits("full")):
        validation = build_exam(data, PROTOCOLS["default"], None, "validation")
        sentence = best_fixed_sentence(data.rows("full", "train")["utterance"].to_pylist(), validation.items)
        controls.append(panel.score("fixed sentence", exam, [sentence] * len(exam.items), "none"))
    else:
        notes.append("There is no fixed-sentence control: it needs a train and a validation split.")
    if "emotional_alignment" in panel.judges:  # shows how little it takes to have an emotion heard
        sentences = [f"This makes me feel {FEELINGS[item.emotion]}." for item in exam.items]
        controls.append(panel.score("nine emotion sentences", exam, sentences, exam.protocol.emotion_source))
    annotator_exam, captions = exam.by_annotator()
    if captions:
        controls.append(panel.score("one annotator", annotator_exam, captions, "annotated"))
    else:
        notes.append("There is no annotator control: it needs paintings with several captions.")
    return controls


def best_fixed_sentence(candidates: Sequence[str], items: Sequence[Item]) -> str:
    """The candidate with the highest CIDEr when given for all `items`, from a shortlist by a rough CIDEr."""
    rng = random.Random(0)
    distinct = sorted(set(candidates))
    pool = rng.sample(distinct, min(len(distinct), _MAX_CANDIDATES))
    references = [metrics.tokenize(item.references) for item in rng.sample(items, min(len(items), _MAX_ITEMS))]
    tokens = metrics.tokenize(pool)

    def cider(index: int) -> float:
        statistics = metrics.ngram_statistics(
            [tokens[index]] * len(references), references, ["cider"], tokenizer="whitespace"
        )
        return statistics.scores()["cider"]

    rough = _rough_cider(tokens, [text for texts in references for text in texts])
    # With too few items for CIDEr, the tie goes to the rough score.
    with warnings.catch_warnings(action="ignore", category=metrics.DegenerateCiderWarning):
        return pool[max(np.argsort(-rough, kind="stable")[:_SHORTLIST], key=cider)]


def _rough_cider(candidates: list[str], references: list[str]) -> np.ndarray:
    """The mean TF-IDF cosine with the references, for 1 to 4 words, times CIDEr's mean length penalty."""
    similarity = np.zeros(len(candidates))
    lengths = np.bincount([len(text.split()) for text in references])
    for size in range(1, min(4, len(lengths) - 1) + 1):
        vectorizer = TfidfVectorizer(ngram_range=(size, size), token_pattern=r"\S+", binary=True)
        vectors = vectorizer.fit_transform(candidates + references)
        similarity += vectors[: len(candidates)] @ np.asarray(vectors[len(candidates) :].mean(axis=0)).ravel()
    gaps = np.array([len(text.split()) for text in candidates])[:, None] - np.arange(len(lengths))
    return similarity * (np.exp(-(gaps**2) / 72) @ lengths)
