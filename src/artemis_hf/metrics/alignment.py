"""Emotional alignment and emotion control: which emotion does a text classifier hear in each caption?"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np

from artemis_hf.cache import model_digest
from artemis_hf.emotions import Emotions, EmotionSet, majority
from artemis_hf.errors import InputError
from artemis_hf.metrics.corpus import number
from artemis_hf.metrics.judges import BATCH, WHILE_ONLINE, judge_name, mean_of_windows, token_limit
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
        emotions: For each item, the name or id of the emotion that was asked for. `None` uses only the votes.
        reference_emotions: For each item, the emotions that people felt, one for each vote.
        classifier: The folder or Hub id of a text classifier whose labels are the emotions, or a function from a list
            of texts to one emotion for each. `artemis-hf train-classifier text-emotion` makes the default one.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        Statistics of up to two scores. `emotion_heard` is the share of captions in which the classifier hears the
            emotion that was asked for. `emotional_alignment` is ArtEmis v1's rule: the share in which it hears the
            emotion that has at least half of the votes, untied, among the items that have one.
    """
    predictions, known = as_predictions(predictions), EmotionSet.of(emotion_set)
    targets: dict[str, Sequence[str | None]] = {}
    if emotions is not None:
        targets["emotion_heard"] = as_emotions(emotions, "emotions", len(predictions), known)
    if reference_emotions is not None:
        votes = as_emotion_lists(reference_emotions, "reference_emotions", len(predictions), known)
        winners = [majority([row.count(name) for name in known]) for row in votes]
        if any(majorities := [None if winner is None else known.names[winner] for winner in winners]):
            targets["emotional_alignment"] = majorities
    if not targets:
        raise InputError(
            "There is no emotion to compare with. Pass `emotions`, or `reference_emotions` in which some item has an "
            "untied majority of at least half."
        )

    heard = _classify(predictions, TextClassifier(classifier) if isinstance(classifier, str) else classifier, known)
    parts = []
    for key, wanted in targets.items():
        hits = np.array([label == target for label, target in zip(heard, wanted, strict=True)], dtype=float)
        parts.append(Statistics.mean(key, hits, np.array([target is not None for target in wanted])))
    return reduce(or_, parts)


def emotion_control_statistics(
    predictions: Sequence[str],
    emotions: Sequence[str | int],
    paintings: Sequence[Hashable],
    *,
    classifier: str | Classifier = DEFAULT_CLASSIFIER,
    emotion_set: Emotions | None = None,
) -> Statistics:
    """Measure how far a painting's caption follows the emotion that is asked for.

    Args:
        predictions: The captions to score, one for each item.
        emotions: For each item, the name or id of the emotion that was asked for.
        paintings: For each item, the id of its painting. All must be asked for the same emotions, once each.
        classifier: As in `alignment_statistics`.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        Statistics of `captions_per_painting`, the mean number of captions that differ in more than case, spaces and
            punctuation, and `emotion_recall`, the share in which the classifier hears the emotion that was asked for.
    """
    predictions = as_predictions(predictions)
    asked = as_emotions(emotions, "emotions", len(predictions), EmotionSet.of(emotion_set))
    paintings = as_list(paintings, "paintings", len(predictions))
    counts, wanted = Counter(zip(paintings, asked, strict=True)), dict.fromkeys(asked)
    for painting in dict.fromkeys(paintings):
        for emotion in wanted:
            if counts[painting, emotion] != 1:
                raise InputError(
                    f"Painting {painting!r} has {counts[painting, emotion]} captions for {emotion}. "
                    "Ask every painting for each emotion once."
                )

    said = list(zip(paintings, map(_letters, predictions), strict=True))
    repeats = Counter(said)
    # Equal captions share one point. The factor turns the mean over items into one over paintings.
    different = Statistics.mean("captions_per_painting", np.array([len(wanted) / repeats[pair] for pair in said]))
    heard = alignment_statistics(predictions, asked, classifier=classifier, emotion_set=emotion_set).item_scores()
    return different | Statistics.mean("emotion_recall", heard["emotion_heard"])


def _letters(caption: str) -> str:
    return "".join(character for character in caption.casefold() if unicodedata.category(character)[0] in "LMN")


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


class TextClassifier:
    """A transformers classifier. A long caption's probabilities are the mean of its windows'."""

    def __init__(self, source: str) -> None:
        if source == DEFAULT_CLASSIFIER and not Path(source, "config.json").is_file():
            raise InputError(
                f"There is no {source}. Run `artemis-hf train-classifier text-emotion`, or pass `classifier`."
            )
        from transformers import pipeline

        with loading("text classifier", source, WHILE_ONLINE) as location:
            self.pipeline: Any = pipeline(
                "text-classification", model=location, trust_remote_code=False, model_kwargs={"use_kernels": False}
            )
        config = self.pipeline.model.config
        self.labels, self.limit = list((config.id2label or {}).values()), token_limit(self.pipeline.tokenizer, config)
        self.name = judge_name(source, model_digest(self.pipeline.model, self.pipeline.tokenizer))

    def __call__(self, texts: list[str]) -> list[str]:
        probabilities = mean_of_windows(texts, self._probabilities, self.pipeline.tokenizer, self.limit)
        return [self.labels[column] for column in probabilities.argmax(axis=1)]

    def _probabilities(self, texts: list[str]) -> list[list[float]]:
        outputs = self.pipeline(texts, batch_size=BATCH, top_k=None)
        by_label = [{each["label"]: each["score"] for each in output} for output in outputs]
        return [[scores[label] for label in self.labels] for scores in by_label]
