"""The entry point for BLEU, METEOR, ROUGE-L and CIDEr, which share one tokenisation and one n-gram count."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from artemis_hf.errors import InputError
from artemis_hf.metrics.bleu import bleu_statistics
from artemis_hf.metrics.cider import DocumentFrequencies, cider_statistics
from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.meteor import MeteorAverage, meteor_statistics
from artemis_hf.metrics.ngrams import count_ngrams
from artemis_hf.metrics.rouge import rouge_statistics
from artemis_hf.metrics.statistics import Statistics
from artemis_hf.metrics.tokenizer import Tokenizer
from artemis_hf.metrics.validation import as_predictions, as_string_lists, as_strings, check_choice

NGRAM_METRICS = ("bleu", "meteor", "rouge_l", "cider")


def ngram_statistics(
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Sequence[str] = NGRAM_METRICS,
    *,
    tokenizer: Tokenizer = "ptb",
    meteor_average: MeteorAverage = "corpus",
    document_frequencies: DocumentFrequencies | None = None,
) -> Statistics:
    """Scores one caption per item against that item's references, as pycocoevalcap does.

    The score keys are `bleu_1` to `bleu_4`, `meteor`, `rouge_l` and `cider`. CIDEr counts document frequencies
    over these items unless `document_frequencies` fixes them.
    """
    predictions = as_predictions(predictions)
    references = as_string_lists(references, "references", len(predictions))
    names = as_strings(metrics, "metrics")
    if not names:
        raise InputError(f"No metric was asked for. Choose from: {', '.join(NGRAM_METRICS)}.")
    for name in names:
        check_choice(name, "metric", NGRAM_METRICS)
    check_choice(meteor_average, "METEOR average", ("corpus", "sentence"))
    _check_frequencies(document_frequencies, tokenizer)

    corpus = Corpus.build(predictions, references, tokenizer)
    orders = list(count_ngrams(corpus)) if "bleu" in names or "cider" in names else []
    parts = []
    if "bleu" in names:
        parts.append(bleu_statistics(corpus, orders))
    if "meteor" in names:
        parts.append(meteor_statistics(corpus, meteor_average))
    if "rouge_l" in names:
        parts.append(rouge_statistics(corpus))
    if "cider" in names:
        parts.append(cider_statistics(corpus, orders, document_frequencies))
    return reduce(or_, parts)


def _check_frequencies(frequencies: object, tokenizer: Tokenizer) -> None:
    if frequencies is None:
        return
    if not isinstance(frequencies, DocumentFrequencies):
        raise InputError(
            f"`document_frequencies` is a {type(frequencies).__name__}. "
            "Build it with artemis_hf.metrics.DocumentFrequencies.from_references(references)."
        )
    if frequencies.tokenizer != tokenizer:
        raise InputError(
            f"The document frequencies were counted with the {frequencies.tokenizer!r} tokenizer, "
            f"not {tokenizer!r}. Use the same one for both."
        )
