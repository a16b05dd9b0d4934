"""Scores for a file of captions."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from artemis_hf import metrics as scorer
from artemis_hf.emotions import ARTEMIS_EMOTIONS, Emotions, EmotionSet, emotion_key
from artemis_hf.errors import InputError
from artemis_hf.evaluation.metric_names import choose_metrics
from artemis_hf.evaluation.predictions import Prediction, read_predictions
from artemis_hf.languages import is_english, language_code
from artemis_hf.metrics.tokenizer import Tokenizer, choose_tokenizer

_METRICS = (*scorer.NGRAM_METRICS, "diversity")


def score_file(
    path: str | Path,
    references: str | Path | None = None,
    metrics: Sequence[str] | None = None,
    *,
    tokenizer: str | None = None,
    language: str | None = None,
    emotions: Emotions | None = None,
) -> dict[str, Any]:
    """Score a file of captions as the COCO scorer does. It needs no dataset and no model.

    Args:
        path: The captions, as JSON Lines, a COCO results file or CSV.
        references: A file of references, such as COCO annotations, if `path` holds none.
        metrics: Some of `bleu`, `meteor`, `rouge_l`, `cider` and `diversity`. By default all that can run are used.
        tokenizer: One of the tokenizers of `metrics.tokenize`. By default one that suits each language is chosen.
        language: Score only the captions and references in this language. If the files name none, this says what theirs
            is.
        emotions: The set of emotions, in any form that `EmotionSet.of` takes. By default it is ArtEmis's, or the files'
            own labels if they have others.

    Returns:
        Each score under its name, and the number of `items`. `intervals` has 95% intervals, which resample the images
            where the items name theirs, and otherwise the sets of references. `per_emotion` is there if the items have
            emotions. `columns` says which columns were read, `notes` holds warnings, and `signature` says how the
            scores were made.

    Examples:
        ```python
        from artemis_hf.evaluation import score_file

        scores = score_file("results.json", "annotations.json", ["bleu", "cider"])
        print(scores["cider"], scores["intervals"]["cider"])
        ```
    """
    read = read_predictions(Path(path), None if references is None else Path(references), language)
    languages: dict[str | None, list[int]] = defaultdict(list)
    for index, item in enumerate(read.items):
        languages[item.language and language_code(item.language)].append(index)
    samples = {code: [text for row in rows for text in read.items[row].references] for code, rows in languages.items()}
    english = all(is_english(texts, code) for code, texts in samples.items())
    names, notes = choose_metrics(metrics, _METRICS, english)
    choices = {code: choose_tokenizer(texts, code, tokenizer) for code, texts in samples.items()}
    notes += [*read.notes, *dict.fromkeys(note for _, said in choices.values() for note in said)]
    used = sorted({name for name, _ in choices.values()})
    items, chosen = list(read.items), used[0]
    if len(used) > 1:
        chosen = "whitespace"
        for code, rows in languages.items():
            for row in rows:
                text, *others = scorer.tokenize([items[row].text, *items[row].references], choices[code][0])
                items[row] = replace(items[row], text=text, references=others)
    items, known = _with_emotions(items, emotions, notes)

    texts = [item.text for item in items]
    result: dict[str, Any] = {}
    details: dict[str, Any] = {"items": len(items), "intervals": {}}
    if ngram_names := [name for name in names if name in scorer.NGRAM_METRICS]:
        with warnings.catch_warnings(record=True, action="always", category=scorer.DegenerateCiderWarning) as seen:
            statistics = scorer.ngram_statistics(
                texts, [item.references for item in items], ngram_names, tokenizer=chosen
            )
        notes += [str(each.message) for each in seen if each.category is not scorer.MangledTextWarning]
        result |= statistics.scores()
        groups = [item.image or tuple(item.references) for item in items]
        details["intervals"] = {key: list(pair) for key, pair in scorer.bootstrap_intervals(statistics, groups).items()}
        if items[0].emotion is not None:
            details["per_emotion"] = _per_emotion(items, ngram_names, chosen, known, notes)
    if "meteor" not in names and (metrics is None or "meteor" in metrics):
        result["meteor"] = None
    if "diversity" in names:
        variety = scorer.diversity(texts, tokenizer=chosen)
        result |= variety if english else variety | {"similes": None}
    spoken = {"language": "+".join(sorted(filter(None, languages)))} if any(languages) else {}
    signature = scorer.signature(
        protocol="coco",
        tokenizer="+".join(used),
        **spoken,
        emotion="file" if items[0].emotion else "none",
        judge="none",
    )
    return result | details | {"columns": read.columns, "notes": notes, "signature": signature}


def _with_emotions(
    items: list[Prediction], given: Emotions | None, notes: list[str]
) -> tuple[list[Prediction], EmotionSet]:
    """The items with their emotions as the set spells them, and the set."""
    for name in ("emotion", "reference_emotions"):
        present = [getattr(item, name) is not None for item in items]
        if any(present) and not all(present):
            raise InputError(
                f"{items[present.index(False)].place} has no `{name}`, but other items do. Give it for all."
            )
    if items[0].emotion is None:
        return items, ARTEMIS_EMOTIONS
    known = EmotionSet.of(given)
    labels = dict.fromkeys(label or "" for item in items for label in (item.emotion, *(item.reference_emotions or ())))
    if given is None and (foreign := [label for label in labels if not _is_known(label, known)]):
        known = _own_set(list(labels))
        notes.append(
            f"{foreign[0]!r} is not an ArtEmis emotion, so the breakdown is by the files' own labels. "
            "--emotions gives them sentiments."
        )
    parsed = []
    for item in items:
        try:
            theirs = item.reference_emotions and list(map(known.parse_cell, item.reference_emotions))
            parsed.append(replace(item, emotion=known.parse_cell(item.emotion or ""), reference_emotions=theirs))
        except InputError as error:
            raise InputError(f"{item.place}: {error}") from None
    return parsed, known


def _is_known(label: str, emotions: EmotionSet) -> bool:
    with suppress(InputError):
        return bool(emotions.parse_cell(label))
    return False


def _own_set(labels: Sequence[str]) -> EmotionSet:
    spellings = {emotion_key(label): label for label in reversed(labels)}
    return EmotionSet.of(dict.fromkeys(sorted(spellings.values()), "neither"))


def _per_emotion(
    items: list[Prediction], names: list[str], tokenizer: Tokenizer, emotions: EmotionSet, notes: list[str]
) -> dict[str, Any]:
    labelled = items[0].reference_emotions is not None
    kept: list[Any] = [item for item in items if not labelled or item.emotion in (item.reference_emotions or ())]
    if len(kept) < len(items):
        notes.append(
            f"The per-emotion scores leave out {len(items) - len(kept):,} items with no reference of their emotion."
        )
    if not kept:
        return {}
    with warnings.catch_warnings(record=True, action="always", category=scorer.DegenerateCiderWarning) as seen:
        scores = scorer.per_emotion_scores(
            [item.text for item in kept],
            [item.references for item in kept],
            [item.emotion for item in kept],
            [item.reference_emotions for item in kept] if labelled else None,
            names,
            tokenizer=tokenizer,
            emotion_set=emotions,
        )
    if any(each.category is scorer.DegenerateCiderWarning for each in seen):
        notes.append("Some emotions have too few items for their CIDEr to mean much.")
    return scores
