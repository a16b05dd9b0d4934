"""The rows that show what a score is worth."""

import random
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from artemis_hf import metrics
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import FEELINGS
from artemis_hf.evaluation.protocols import PROTOCOLS, EvalSet, Item, Key, build_eval_set
from artemis_hf.evaluation.scorer import Scorer
from artemis_hf.evaluation.scoring import Result
from artemis_hf.evaluation.systems import Entry
from artemis_hf.metrics.tokenizer import Tokenizer

CONTROLS = ("fixed sentence", "nine emotion sentences", "emotion sentences", "one annotator")
_FIXED, _NINE, _EMOTIONS, _ANNOTATOR = CONTROLS
_MAX_CANDIDATES, _MAX_ITEMS, _SHORTLIST = 50_000, 2_000, 40


def score_controls(
    data: PreparedDataset, eval_set: EvalSet, scorer: Scorer, notes: list[str]
) -> list[tuple[Entry, Result]]:
    def scored(
        name: str, captions: dict[Key, str], emotion_source: str, own: EvalSet = eval_set
    ) -> tuple[Entry, Result]:
        entry = Entry(name, name, captions)
        said, probes = entry.of(own.items), entry.of(own.probes) if own is eval_set else []
        return entry, scorer.score(name, own, said, emotion_source, probes)

    def fixed_sentence() -> str:
        validation = build_eval_set(data, PROTOCOLS["default"], None, "validation")
        candidates = data.rows("full", "train")["utterance"].to_pylist()
        return best_fixed_sentence(candidates, validation.items, validation.tokenizer)

    controls, keys = [], [item.key for item in eval_set.items + eval_set.probes]
    if {"train", "validation"} <= set(data.splits("full")):
        controls.append(scored(_FIXED, dict.fromkeys(keys, fixed_sentence()), "none"))
    else:
        notes.append("There is no fixed-sentence control: it needs a train and a validation split.")
    if (
        "emotional_alignment" in scorer.judges and eval_set.english
    ):  # shows how little it takes to have an emotion heard
        sentences = {key: f"This makes me feel {FEELINGS.get(key[1], key[1])}." for key in keys}
        controls.append(
            scored(_NINE if len(eval_set.emotions) == 9 else _EMOTIONS, sentences, eval_set.protocol.emotion_source)
        )
    own, captions = eval_set.by_annotator()
    if captions:
        said = {item.key: caption for item, caption in zip(own.items, captions, strict=True)}
        controls.append(scored(_ANNOTATOR, said, "annotated", own))
    else:
        notes.append("There is no annotator control: it needs paintings with several captions.")
    return controls


def best_fixed_sentence(candidates: Sequence[str], items: Sequence[Item], tokenizer: Tokenizer = "ptb") -> str:
    """The candidate with the highest CIDEr when given for all `items`, from a shortlist by a rough CIDEr."""
    rng = random.Random(0)
    distinct = sorted(set(candidates))
    pool = rng.sample(distinct, min(len(distinct), _MAX_CANDIDATES))
    references = [
        metrics.tokenize(item.references, tokenizer) for item in rng.sample(items, min(len(items), _MAX_ITEMS))
    ]
    tokens = metrics.tokenize(pool, tokenizer)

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
