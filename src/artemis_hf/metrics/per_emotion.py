"""N-gram scores broken down by emotion, as in Table 3 and Figure 7 of the ArtEmis v2.0 paper."""

import random
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from artemis_hf.emotions import SENTIMENTS, Emotions, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.metrics.meteor import MeteorAverage
from artemis_hf.metrics.scoring import ngram_statistics
from artemis_hf.metrics.tokenizer import Tokenizer
from artemis_hf.metrics.validation import (
    as_emotion_lists,
    as_emotions,
    as_predictions,
    as_string_lists,
    as_strings,
)

DRAWN = 5


def same_emotion_references(
    references: Sequence[str],
    reference_emotions: Sequence[str | int],
    emotion: str | int,
    *,
    emotion_set: Emotions | None = None,
) -> list[str]:
    """Draw five of a painting's references that have one emotion, as the authors' protocol does.

    Args:
        references: The painting's captions by people.
        reference_emotions: The name or id of each one's emotion.
        emotion: The name or id of the emotion to draw for.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        Five references, with repeats if fewer have the emotion, or none if none has it. The draw is seeded.
    """
    references = as_strings(references, "references")
    known = EmotionSet.of(emotion_set)
    labels = as_emotions(reference_emotions, "reference_emotions", None, known)
    if len(labels) != len(references):
        raise InputError(f"Got {len(references)} references but {len(labels)} reference emotions. Pass one for each.")
    wanted = known.parse(emotion)
    pool = [text for text, label in zip(references, labels, strict=True) if label == wanted]
    if not pool:
        return []
    # The repeat counts and the seed are the authors': any others would draw different references.
    repeats = 6 if len(pool) <= 2 else 3 if len(pool) < DRAWN else 1
    return random.Random(1).sample(pool * repeats, DRAWN)


def per_emotion_scores(
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    emotions: Sequence[str | int],
    reference_emotions: Sequence[Sequence[str | int]] | None = None,
    metrics: Sequence[str] = ("cider",),
    *,
    tokenizer: Tokenizer = "ptb",
    meteor_average: MeteorAverage = "corpus",
    emotion_set: Emotions | None = None,
) -> dict[str, dict[str, Any]]:
    """Break n-gram scores down by emotion.

    Each emotion's items are scored as a corpus of their own, so with their own document frequencies.

    Args:
        predictions: The captions to score, one for each item.
        references: For each item, one or more captions by people.
        emotions: For each item, the name or id of the emotion that was asked for.
        reference_emotions: For each item, the emotion of each reference. With them, an item is scored against its
            `same_emotion_references`, and must have such a reference.
        metrics: Some of `NGRAM_METRICS`.
        tokenizer: How text is cut into words. `tokenize` lists the choices.
        meteor_average: `corpus` computes METEOR from the counts of all items, as COCO does. `sentence` averages the
            items' own scores.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        For each score, such as `cider`, a dictionary of `emotions` and `sentiments`, each with a score by name, and
            `mean`. The sentiments and `mean` are unweighted means over the emotions that have items. What has no items
            is `None`.
    """
    predictions, known = as_predictions(predictions), EmotionSet.of(emotion_set)
    rows = as_string_lists(references, "references", len(predictions))
    asked = as_emotions(emotions, "emotions", len(predictions), known)
    if reference_emotions is not None:
        labels = as_emotion_lists(reference_emotions, "reference_emotions", len(predictions), known)
        rows = [_draw(index, *item, known) for index, item in enumerate(zip(rows, labels, asked, strict=True))]

    by_key: dict[str, dict[str, float | None]] = {}
    for emotion in known:
        if items := [index for index, name in enumerate(asked) if name == emotion]:
            statistics = ngram_statistics(
                [predictions[index] for index in items],
                [rows[index] for index in items],
                metrics,
                tokenizer=tokenizer,
                meteor_average=meteor_average,
            )
            for key, score in statistics.scores().items():
                by_key.setdefault(key, dict.fromkeys(known))[emotion] = score
    return {key: summarise_emotions(scores, known) for key, scores in by_key.items()}


def _draw(index: int, references: list[str], labels: list[str], emotion: str, known: EmotionSet) -> list[str]:
    try:
        drawn = same_emotion_references(references, labels, emotion, emotion_set=known)
    except InputError as error:
        raise InputError(f"Item {index}: {error}") from None
    if not drawn:
        raise InputError(
            f"Item {index} has no reference with its emotion, {emotion}. "
            "Leave the item out, or omit `reference_emotions` to score against all references."
        )
    return drawn


def summarise_emotions(scores: dict[str, float | None], known: EmotionSet) -> dict[str, Any]:
    sentiments = {
        sentiment: mean_of_present(scores[name] for name in known.with_sentiment(sentiment)) for sentiment in SENTIMENTS
    }
    return {"emotions": scores, "sentiments": sentiments, "mean": mean_of_present(scores.values())}


def mean_of_present(scores: Iterable[float | None]) -> float | None:
    present = [score for score in scores if score is not None]
    return fmean(present) if present else None
