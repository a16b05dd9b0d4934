"""Diversity: how much a system's captions differ from each other and from its training captions."""

import random
import re
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from artemis_hf.errors import InputError
from artemis_hf.metrics.ragged import Encoded
from artemis_hf.metrics.tokenizer import Tokenizer, tokenize
from artemis_hf.metrics.validation import as_predictions, as_strings

# The phrases, sample sizes and seed of ArtEmis v1's analysis.
_SIMILE = re.compile(
    "looks? like|is like|are like|seems like|appears? to be|could be|reminds? me|think of|resembles|resembling"
)
_SAMPLED_PREDICTIONS = 800
_SAMPLED_TRAINING = 25_000
_SEED = 2021


def diversity(
    predictions: Sequence[str], training_captions: Sequence[str] | None = None, *, tokenizer: Tokenizer = "ptb"
) -> dict[str, float]:
    """Measure how much captions differ from each other and from the training captions, once they are tokenised.

    Args:
        predictions: The captions to score, one for each item.
        training_captions: The captions that the system learnt from.
        tokenizer: How text is cut into words. `tokenize` lists the choices.

    Returns:
        The share of `distinct` captions, the size of their `vocabulary`, their mean `length` in tokens, and as
            `similes`, the share that have an English phrase such as "looks like". `training_captions` add `novel`, the
            share found nowhere among them, and `max_lcs` and `mean_lcs`. Those are the length of the longest common
            subsequence of words with the closest and with the average training caption, on seeded samples.
    """
    captions = tokenize(as_predictions(predictions), tokenizer)
    encoded = Encoded.of(map(str.split, captions))
    scores = {
        "distinct": len(set(captions)) / len(captions),
        "vocabulary": len(encoded.vocabulary),
        "length": len(encoded.words.values) / len(captions),
        "similes": sum(_SIMILE.search(caption) is not None for caption in captions) / len(captions),
    }
    if training_captions is None:
        return scores
    training = set(tokenize(as_strings(training_captions, "training_captions"), tokenizer))
    if not training:
        raise InputError("`training_captions` is empty. Pass the captions that the model was trained on, or None.")
    return scores | _novelty(captions, training)


def _novelty(captions: list[str], training: set[str]) -> dict[str, float]:
    ours, theirs = _sample(sorted(captions), _SAMPLED_PREDICTIONS), _sample(sorted(training), _SAMPLED_TRAINING)
    spelled = Encoded.of(map(str.split, ours + theirs)).spelled()
    common = cdist(spelled[: len(ours)], spelled[len(ours) :], scorer=LCSseq.similarity, dtype=np.int32)
    return {
        "novel": sum(caption not in training for caption in captions) / len(captions),
        "max_lcs": float(common.max(axis=1).mean()),
        "mean_lcs": float(common.mean()),
    }


def _sample(captions: list[str], size: int) -> list[str]:
    return random.Random(_SEED).sample(captions, min(size, len(captions)))
