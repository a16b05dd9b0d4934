"""Emotional alignment: which emotion does a text classifier hear in each caption?"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np

from artemis_hf.emotions import Emotions, EmotionSet, majority
from artemis_hf.errors import InputError
from artemis_hf.metrics.ragged import number
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.validation import as_emotion_lists, as_emotions, as_list, as_predictions
from artemis_hf.pretrained import loading

DEFAULT_CLASSIFIER = "./runs/text-emotion"
"""The folder in which `artemis-hf train-classifier text-emotion` leaves its model."""

Classifier = Callable[[list[str]], Any]
"""A function that gives one label for each text: an emotion's name or id, or what a transformers pipeline gives."""


def alignment_statistics(
    predictions: Sequence[str],
    emotions: Sequence[str | int] | None,
    reference_emotions: Sequence[Sequence[str | int]] | None = None,
    *,
    classifier: str | Classifier = DEFAULT_CLASSIFIER,
    emotion_set: Emotions | None = None,
) -> Statistics:
    """Measure how often a text classifier hears the right emotion in the captions.

    Args:
        predictions: The captions to score, one for each item.
        emotions: For each item, the name or id of the emotion that was asked for. With `None`, only
            `reference_emotions` are used.
        reference_emotions: For each item, the emotions that people felt, one for each vote.
        classifier: The folder or Hub id of a text classifier whose labels are the emotions, or a function from a list
            of texts to one emotion for each. `artemis-hf train-classifier text-emotion` makes the default one.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        Statistics of up to two scores. `emotion_heard` is the share of captions in which the classifier hears the
            emotion that was asked for. `emotional_alignment` is ArtEmis v1's rule: among items where one emotion has at
            least half of the votes, untied, the share in which it hears that one. It is absent when no item has such a
            majority.

    Raises:
        InputError: Neither score can be computed, or the classifier answers with a label that is not an emotion.
    """
    predictions, known = as_predictions(predictions), EmotionSet.of(emotion_set)
    targets: dict[str, Sequence[str | None]] = {}
    if emotions is not None:
        targets["emotion_heard"] = as_emotions(emotions, "emotions", len(predictions), known)
    if reference_emotions is not None:
        votes = as_emotion_lists(reference_emotions, "reference_emotions", len(predictions), known)
        if any(majorities := [_majority(row, known) for row in votes]):
            targets["emotional_alignment"] = majorities
    if not targets:
        raise InputError(
            "There is no emotion to compare with. Pass `emotions`, or `reference_emotions` in which some item has an "
            "untied majority of at least half."
        )

    heard = _classify(predictions, _load(classifier) if isinstance(classifier, str) else classifier, known)
    parts = []
    for key, wanted in targets.items():
        hits = np.array([label == target for label, target in zip(heard, wanted, strict=True)], dtype=float)
        parts.append(Statistics.mean(key, hits, np.array([target is not None for target in wanted])))
    return reduce(or_, parts)


def _majority(votes: list[str], known: EmotionSet) -> str | None:
    winner = majority([votes.count(name) for name in known])
    return None if winner is None else known.names[winner]


def _classify(captions: list[str], classifier: Classifier, known: EmotionSet) -> list[str]:
    if not callable(classifier):
        raise InputError(f"`classifier` is {classifier!r}. Pass a model's Hub id or folder, or a function of texts.")
    distinct, index = number(captions)
    labels = [_emotion_of(output, known) for output in as_list(classifier(distinct), "classifier(texts)")]
    if len(labels) != len(distinct):
        raise InputError(f"The classifier gave {len(labels)} labels for {len(distinct)} texts. It must give one each.")
    return [labels[position] for position in index]


def _emotion_of(output: Any, known: EmotionSet) -> str:
    if isinstance(output, list) and output and isinstance(output[0], Mapping):  # a pipeline with `top_k`
        output = max(output, key=lambda candidate: candidate["score"])
    label = output.get("label", output) if isinstance(output, Mapping) else output
    try:
        return known.parse(label)
    except InputError:
        raise InputError(
            f"The classifier answered {label!r}, which is not one of the emotions. "
            f"Map its labels to: {', '.join(known)}."
        ) from None


def _load(name: str) -> Classifier:
    config = Path(name) / "config.json"
    if name == DEFAULT_CLASSIFIER and not config.is_file():
        raise InputError(f"There is no {name}. Run `artemis-hf train-classifier text-emotion`, or pass `classifier`.")
    return _pipeline(name, config.stat().st_mtime_ns if config.is_file() else None)


@lru_cache(maxsize=1)
def _pipeline(name: str, written: int | None) -> Classifier:
    """`written` tells a folder from the one that it has replaced."""
    from transformers import pipeline

    with loading("text classifier", name, "Give a model folder, or a Hub id while online.") as location:
        classify = pipeline(
            "text-classification", model=location, trust_remote_code=False, model_kwargs={"use_kernels": False}
        )
    return partial(classify, batch_size=64, truncation=True)
