"""Emotion control: what comes back when one painting is asked for every emotion?"""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from artemis_hf.emotions import Emotions, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.metrics.alignment import DEFAULT_CLASSIFIER, Classifier, alignment_statistics
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.validation import as_emotions, as_list, as_predictions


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
        paintings: For each item, the id of its painting.
        classifier: The folder or Hub id of a text classifier whose labels are the emotions, or a function from a list
            of texts to one emotion for each. `artemis-hf train-classifier text-emotion` makes the default one.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        Statistics of two scores. `captions_per_painting` is the mean number of different captions that a painting gets,
            whatever their case, spaces and punctuation. `emotion_recall` is the share of captions in which the
            classifier hears the emotion that was asked for.

    Raises:
        InputError: The paintings were not all asked for the same emotions, once each.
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
    text = unicodedata.normalize("NFC", caption).casefold()
    return "".join(character for character in text if unicodedata.category(character)[0] in "LMN")
