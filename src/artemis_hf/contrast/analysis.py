"""The paper's analysis of emotional bias, for each subset of a dataset."""

import logging
import random
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from artemis_hf.classification.defaults import trained_classifier
from artemis_hf.contrast.analysis_report import render_analysis
from artemis_hf.contrast.bias import neighbourhood_statistics, vote_statistics
from artemis_hf.contrast.language import FineEmotions, Tagger
from artemis_hf.data import PreparedDataset
from artemis_hf.data.contents import count_votes
from artemis_hf.errors import InputError
from artemis_hf.evaluation.judges import IMAGE_ENCODER
from artemis_hf.features.embedding import embed_images
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import stored_images
from artemis_hf.pretrained import short_name
from artemis_hf.storage import atomic_folder, require_own_folder, write_json

logger = logging.getLogger(__name__)

RESULTS, _REPORT = "analysis.json", "report.html"
TAGGER = "en_core_web_sm"
_ORDER = ("artemis", "contrastive", "combined", "full")


def analyze(
    dataset: str | Path,
    out: str | Path | None = None,
    *,
    encoder: str | None = None,
    classifier: str | None = None,
    tagger: str | None = None,
    max_captions: int = 30_000,
) -> dict[str, Any]:
    """Compare the subsets, over all their splits. `out` gets the returned figures as JSON, and an HTML report.

    `encoder` finds the look-alikes, `classifier` gives the GoEmotions labels, and `tagger` is a spaCy pipeline. A part
    whose default model is missing is left out with a note; a model that is named must load. The two text models read
    a seeded sample of `max_captions` from any subset that has more.
    """
    if max_captions < 1:
        raise InputError(f"At least 1 caption must be read, not {max_captions}.")
    if out is not None:
        require_own_folder(Path(out), RESULTS, "an analysis", key="subsets")
    data = PreparedDataset(dataset)
    tables = {
        name: pa.concat_tables(data.rows(name, split) for split in data.splits(name))
        for name in _ORDER
        if name in data.subsets
    }
    votes = {name: count_votes(rows) for name, rows in tables.items()}
    subsets = {name: vote_statistics(counts) for name, (_, counts) in votes.items()}
    notes = ["The dataset is the synthetic gallery: these figures say nothing about people."] * data.synthetic

    classifier_name = classifier or trained_classifier("goemotions")
    names = {
        "neighbourhoods": encoder or IMAGE_ENCODER,
        "parts_of_speech": tagger or TAGGER,
        "goemotions": classifier_name,
    }
    loaders: list[tuple[str, str, str | None, Callable[[Any], Any]]] = [
        ("parts_of_speech", "Parts of speech", tagger, Tagger),
        ("goemotions", "The GoEmotions figures", classifier, _fine_emotions),
        ("neighbourhoods", "Neighbourhoods", encoder, partial(load_encoder, grid_size=4 if encoder else 0)),
    ]
    models = {}
    for part, title, named, load in loaders:  # all before any runs, so that a wrong name costs no time
        try:
            models[part] = load(names[part])
        except InputError as error:
            if named is not None:
                raise InputError(f"{title} cannot be measured. {error}") from error
            notes.append(f"{title} are left out. {error}")

    captions = {name: _sample(rows["utterance"].to_pylist(), max_captions) for name, rows in tables.items()}
    for part, model in models.items():
        logger.info(f"Measuring {part.replace('_', ' ')} with {names[part]}.")
        found = _neighbourhoods(model, data, votes) if part == "neighbourhoods" else _read(model, captions)
        for name, figures in found.items():
            subsets[name][part] = figures
    for name, texts in captions.items():
        subsets[name]["captions_read"] = len(texts)

    summary = {
        "format_version": 1,
        "dataset": data.folder.resolve().name,
        "synthetic": data.synthetic,
        "models": {part: short_name(str(names[part])) for part in models},
        "subsets": subsets,
        "notes": notes,
    }
    if out is not None:
        with atomic_folder(Path(out), (RESULTS, _REPORT)) as draft:
            write_json(draft / RESULTS, summary)
            (draft / _REPORT).write_text(render_analysis(summary), encoding="utf-8")
    return summary


def _fine_emotions(name: str | None) -> FineEmotions:
    if name is None:
        raise InputError(
            "They need a classifier: run `artemis-hf train-classifier goemotions --dataset DIR`, or name one on the "
            "Hub with --classifier."
        )
    return FineEmotions(name)


def _neighbourhoods(encoder: Any, data: PreparedDataset, votes: Mapping[str, Any]) -> dict[str, Any]:
    images = stored_images(data)
    vectors = embed_images(encoder, list(images.values()), torch.float32)
    rows = {name: row for row, name in enumerate(images)}
    return {
        subset: neighbourhood_statistics(counts, vectors[[rows[name] for name in paintings]])
        for subset, (paintings, counts) in votes.items()
    }


def _read(model: Any, captions: Mapping[str, list[str]]) -> dict[str, Any]:
    """Subsets share most captions, and the model reads each once."""
    distinct = list(dict.fromkeys(text for texts in captions.values() for text in texts))
    values, rows = model(distinct), {text: row for row, text in enumerate(distinct)}
    return {name: model.summary(values[[rows[text] for text in texts]]) for name, texts in captions.items()}


def _sample(texts: list[str], most: int) -> list[str]:
    return texts if len(texts) <= most else random.Random(0).sample(texts, most)
