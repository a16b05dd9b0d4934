"""The metrics that count words: BLEU, ROUGE-L and CIDEr-D, their breakdown by emotion, and diversity."""

from __future__ import annotations

import random
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import or_
from statistics import fmean
from typing import Any

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist, cpdist

from artemis_hf.emotions import SENTIMENTS, Emotions, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.metrics.corpus import MAX_ORDER, Corpus, Encoded, Ngrams, count_ngrams, find_sorted
from artemis_hf.metrics.meteor import NO_METEOR, MeteorAverage, meteor_available, meteor_statistics
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.tokenizer import MangledTextWarning, Tokenizer, encode_tokens, mangling, tokenize
from artemis_hf.metrics.validation import (
    as_emotion_lists,
    as_emotions,
    as_predictions,
    as_string_lists,
    as_strings,
    check_choice,
)

NGRAM_METRICS = ("bleu", "meteor", "rouge_l", "cider")
"""The metrics that `ngram_statistics` computes."""
MIN_DOCUMENTS = 10
_ORDERS = np.arange(1, MAX_ORDER + 1)
_ROUGE_BETA = 1.2
_CIDER_SIGMA = 6.0
_DRAWN_REFERENCES = 5
# The phrases, sample sizes and seed of ArtEmis v1's analysis.
_SIMILE = re.compile(
    "looks? like|is like|are like|seems like|appears? to be|could be|reminds? me|think of|resembles|resembling"
)
_SAMPLED_PREDICTIONS = 800
_SAMPLED_TRAINING = 25_000
_SEED = 2021


def choose_metrics(
    asked: Sequence[str] | None, choices: Sequence[str], english: bool = True
) -> tuple[list[str], list[str]]:
    """The metrics that a command runs, and notes for the user. Unless METEOR is named, it may be missing."""
    listed = choices if asked is None else asked.split(",") if isinstance(asked, str) else asked
    named = [name.strip().lower().replace("-", "_") for name in listed if name.strip()]
    for name in named or [""]:
        check_choice(name, "metric", choices)
    names = [name for name in choices if name in named]
    others = [name for name in names if name != "meteor"]
    if not english and {"meteor", "diversity"} & set(names):
        return others, ["The text is not in English, so METEOR and the share of similes are left out."]
    if "meteor" not in names or meteor_available():
        return names, []
    if asked is not None:
        raise InputError(NO_METEOR)
    return others, [f"meteor is left out. {NO_METEOR}"]


def ngram_statistics(
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = NGRAM_METRICS,
    *,
    tokenizer: Tokenizer = "ptb",
    meteor_average: MeteorAverage = "corpus",
    document_frequencies: DocumentFrequencies | None = None,
) -> Statistics:
    """Score one caption for each item against that item's references, as pycocoevalcap does.

    Args:
        predictions: The captions to score, one for each item.
        references: For each item, one or more captions by people.
        metrics: Some of `bleu`, `meteor`, `rouge_l` and `cider`. METEOR needs the `meteor` extra.
        tokenizer: How text is cut into words. `tokenize` lists the choices.
        meteor_average: `corpus` pools the counts of all items, as COCO does. `sentence` averages their scores.
        document_frequencies: Fixed frequencies for CIDEr. By default they are counted over these items' references.

    Returns:
        Statistics of the metrics, with BLEU as `bleu_1` to `bleu_4`. CIDEr is from 0 to 10, and the others to 1.
    """
    predictions = as_predictions(predictions)
    references = as_string_lists(references, "references", len(predictions))
    names = as_strings(metrics, "metrics")
    if not names:
        raise InputError(f"No metric was asked for. Choose from: {', '.join(NGRAM_METRICS)}.")
    for name in names:
        check_choice(name, "metric", NGRAM_METRICS)
    check_choice(meteor_average, "METEOR average", ("corpus", "sentence"))
    if document_frequencies is not None and getattr(document_frequencies, "tokenizer", None) != tokenizer:
        raise InputError(
            f"`document_frequencies` were not counted with the tokenizer {tokenizer!r}. Use the same one for both: "
            "DocumentFrequencies.from_references(references, tokenizer)."
        )

    for note in mangling([row[0] for row in references], tokenizer):
        warnings.warn(note, MangledTextWarning, stacklevel=2)
    corpus = Corpus.build(predictions, references, partial(encode_tokens, tokenizer=tokenizer))
    orders = list(count_ngrams(corpus)) if "bleu" in names or "cider" in names else []
    parts = []
    if "bleu" in names:
        parts.append(_bleu_statistics(corpus, orders))
    if "meteor" in names:
        parts.append(meteor_statistics(corpus, meteor_average))
    if "rouge_l" in names:
        parts.append(_rouge_statistics(corpus))
    if "cider" in names:
        parts.append(_cider_statistics(corpus, orders, document_frequencies))
    return reduce(or_, parts)


def _bleu_statistics(corpus: Corpus, orders: list[Ngrams]) -> Statistics:
    """BLEU (Papineni et al., 2002). Columns: clipped hits and n-grams per order, length, closest reference length."""
    lengths = corpus.encoded.words.lengths
    length = lengths[corpus.pair_prediction]
    hits = []
    for ngrams in orders:
        ceiling = np.maximum.reduceat(ngrams.count[ngrams.held.values], ngrams.held.offsets[:-1])
        pair = corpus.lines.pair[ngrams.line[ngrams.shared]]
        hits.append(np.bincount(pair, np.minimum(ngrams.count[ngrams.shared], ceiling), len(length)))
    totals = np.maximum(length[:, None] - _ORDERS + 1, 0)

    references = corpus.pair_references
    candidates, base = lengths[references.values], lengths.max() + 1
    ranked = np.abs(candidates - length[references.rows]) * base + candidates  # the shorter one wins a tie
    closest = np.minimum.reduceat(ranked, references.offsets[:-1]) % base
    return Statistics.of(np.column_stack([*hits, totals, length, closest])[corpus.item_pair], _bleu)


def _bleu(sums: np.ndarray) -> dict[str, np.ndarray]:
    hits, totals, length, reference_length = np.split(sums, [MAX_ORDER, 2 * MAX_ORDER, 2 * MAX_ORDER + 1], axis=1)
    precision = np.cumprod(_smoothed(hits, totals), axis=1) ** (1 / _ORDERS)
    brevity = np.exp(1 - 1 / np.minimum(_smoothed(length, reference_length), 1))
    return {f"bleu_{order}": score for order, score in zip(_ORDERS, (precision * brevity).T, strict=True)}


def _smoothed(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The COCO scorer's smoothing."""
    return (numerator + 1e-15) / (denominator + 1e-9)


def _rouge_statistics(corpus: Corpus) -> Statistics:
    """ROUGE-L (Lin, 2004) as COCO computes it: precision and recall are maximised over references separately."""
    empty = chr(len(corpus.tokens.vocabulary))  # COCO reads an empty caption as one empty word
    spelled = [sentence or empty for sentence in corpus.tokens.spelled()]
    references = corpus.pair_references
    left, right = corpus.pair_prediction[references.rows], references.values
    strings, lengths = np.array(spelled, dtype=object), np.fromiter(map(len, spelled), dtype=np.int64)
    common = cpdist(strings[left], strings[right], scorer=LCSseq.similarity)
    precision = np.maximum.reduceat(common / lengths[left], references.offsets[:-1])
    recall = np.maximum.reduceat(common / lengths[right], references.offsets[:-1])
    numerator, denominator = (1 + _ROUGE_BETA**2) * precision * recall, recall + _ROUGE_BETA**2 * precision
    scores = np.divide(numerator, denominator, out=np.zeros(len(recall)), where=recall > 0)
    return Statistics.mean("rouge_l", scores[corpus.item_pair])


class DegenerateCiderWarning(UserWarning):
    """CIDEr has fewer than 10 distinct sets of references, too few to tell rare n-grams from common ones."""


@dataclass(frozen=True, eq=False)
class DocumentFrequencies:
    """N-gram frequencies counted once, which make an item's CIDEr independent of the items scored with it.

    Make them with `from_references`, and pass them to `ngram_statistics`.

    Attributes:
        documents: How many documents were counted.
        tokenizer: The tokenizer that cut them. Scoring must use the same one.
        word_ids: The id of each word.
        keys: For each order, the sorted `prefix * len(word_ids) + last word`. A prefix indexes the order below.
        frequencies: For each of the `keys`, how many documents have that n-gram.
    """

    documents: int
    tokenizer: Tokenizer
    word_ids: dict[str, int] = field(repr=False)
    keys: list[np.ndarray] = field(repr=False)
    frequencies: list[np.ndarray] = field(repr=False)

    @classmethod
    def from_references(cls, references: Sequence[Sequence[str]], tokenizer: Tokenizer = "ptb") -> DocumentFrequencies:
        """Count in how many documents each n-gram occurs.

        Args:
            references: One list of captions for each document. Usually the documents are the training split's images.
            tokenizer: How text is cut into words. `tokenize` lists the choices.
        """
        documents = as_string_lists(references, "references")
        if not documents:
            raise InputError("Document frequencies need references, and the list is empty. Pass one list per image.")
        corpus = Corpus.build([""] * len(documents), documents, partial(encode_tokens, tokenizer=tokenizer))
        _warn_if_degenerate(corpus, stacklevel=3)
        word_ids = {word: index for index, word in enumerate(corpus.encoded.vocabulary)}
        keys, frequencies = zip(*((each.keys, each.document_frequency) for each in count_ngrams(corpus)), strict=True)
        return cls(len(documents), tokenizer, word_ids, list(keys), list(frequencies))

    def _look_up(self, vocabulary: list[str], orders: list[Ngrams]) -> Iterator[np.ndarray]:
        """Per order, the frequency of each n-gram of another corpus. The cost follows that corpus's size."""
        words = np.array([self.word_ids.get(word, -1) for word in vocabulary], dtype=np.int64)
        found = np.zeros(1, dtype=np.int64)
        for ngrams, keys, frequencies in zip(orders, self.keys, self.frequencies, strict=True):
            prefix, word = found[ngrams.keys // len(words)], words[ngrams.keys % len(words)]
            found = find_sorted(keys, np.where((prefix < 0) | (word < 0), -1, prefix * len(self.word_ids) + word))
            frequency = np.zeros(len(found))
            frequency[found >= 0] = frequencies[found[found >= 0]]
            yield frequency


def _cider_statistics(corpus: Corpus, orders: list[Ngrams], fixed: DocumentFrequencies | None) -> Statistics:
    """CIDEr-D (Vedantam et al., 2015), which COCO and the papers after it call CIDEr."""
    if fixed is None:
        _warn_if_degenerate(corpus, stacklevel=4)
        documents, frequencies = len(corpus.item_pair), [ngrams.document_frequency for ngrams in orders]
    else:
        documents, frequencies = fixed.documents, list(fixed._look_up(corpus.encoded.vocabulary, orders))

    bigrams = np.maximum(corpus.encoded.words.lengths[corpus.lines.sentence] - 1, 0)  # COCO's measure of length
    total = np.zeros(len(corpus.pair_set))
    for ngrams, frequency in zip(orders, frequencies, strict=True):
        weight = np.log(documents / np.maximum(frequency, 1))[ngrams.ngram]
        weight *= ngrams.count
        norm = np.sqrt(np.bincount(ngrams.line, weight**2, len(bigrams)))
        norm[norm == 0] = 1

        ours, theirs = np.repeat(ngrams.shared, ngrams.held.lengths), ngrams.held.values
        prediction, reference = ngrams.line[ours], ngrams.line[theirs]
        cosine = np.minimum(weight[ours], weight[theirs]) * weight[theirs] / (norm[prediction] * norm[reference])
        penalty = np.exp(-((bigrams[prediction] - bigrams[reference]) ** 2) / (2 * _CIDER_SIGMA**2))
        total += np.bincount(corpus.lines.pair[prediction], cosine * penalty, len(total))
    scores = 10 * total / (MAX_ORDER * corpus.sets.lengths[corpus.pair_set])
    return Statistics.mean("cider", scores[corpus.item_pair])


def _warn_if_degenerate(corpus: Corpus, stacklevel: int) -> None:
    if len(corpus.sets) < MIN_DOCUMENTS:
        warnings.warn(
            f"CIDEr is degenerate: its document frequencies come from {len(corpus.sets)} distinct reference set(s), "
            f"and with one every score is 0. Use {MIN_DOCUMENTS} or more, or fixed `document_frequencies` from a "
            "larger corpus.",
            DegenerateCiderWarning,
            stacklevel=stacklevel,
        )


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
    repeats = 6 if len(pool) <= 2 else 3 if len(pool) < _DRAWN_REFERENCES else 1
    return random.Random(1).sample(pool * repeats, _DRAWN_REFERENCES)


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
    """Break n-gram scores down by emotion, as the paper's Figure 7 does. Each emotion is a corpus of its own.

    Args:
        predictions: The captions to score, one for each item.
        references: For each item, one or more captions by people.
        emotions: For each item, the name or id of the emotion that was asked for.
        reference_emotions: For each item, the emotion of each reference. With them, an item is scored against its
            `same_emotion_references`, and must have such a reference.
        metrics: Some of `NGRAM_METRICS`.
        tokenizer: How text is cut into words. `tokenize` lists the choices.
        meteor_average: As in `ngram_statistics`.
        emotion_set: The emotions in use, in any form that `EmotionSet.of` takes. By default they are ArtEmis's nine.

    Returns:
        For each score, such as `cider`, its `emotions` and `sentiments` by name, and `mean`. The last two are
            unweighted means over the emotions that have items. What has no items is `None`.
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
            said, theirs = [predictions[index] for index in items], [rows[index] for index in items]
            statistics = ngram_statistics(said, theirs, metrics, tokenizer=tokenizer, meteor_average=meteor_average)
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
    ours, theirs = _sample(sorted(captions), _SAMPLED_PREDICTIONS), _sample(sorted(training), _SAMPLED_TRAINING)
    spelled = Encoded.of(map(str.split, ours + theirs)).spelled()
    common = cdist(spelled[: len(ours)], spelled[len(ours) :], scorer=LCSseq.similarity, dtype=np.int32)
    novel = sum(caption not in training for caption in captions) / len(captions)
    return scores | {"novel": novel, "max_lcs": float(common.max(axis=1).mean()), "mean_lcs": float(common.mean())}


def _sample(captions: list[str], size: int) -> list[str]:
    return random.Random(_SEED).sample(captions, min(size, len(captions)))
