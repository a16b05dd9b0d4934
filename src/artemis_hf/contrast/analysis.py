"""The paper's analysis of emotional bias, for each subset of a dataset."""

import logging
import random
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from artemis_hf.captioning.records import trained_classifier
from artemis_hf.contrast.bias import FineEmotions, Tagger, neighbourhood_statistics, vote_statistics
from artemis_hf.data import PreparedDataset
from artemis_hf.data.contents import count_votes
from artemis_hf.errors import InputError
from artemis_hf.evaluation.judges import IMAGE_ENCODER
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.search import embed_images
from artemis_hf.languages import is_english
from artemis_hf.pretrained import short_name
from artemis_hf.reports.charts import COLOURS, grouped_bars, publish, tidy
from artemis_hf.reports.pages import render_page
from artemis_hf.storage import atomic_folder, require_own_folder, write_json

logger = logging.getLogger(__name__)

RESULTS, _REPORT = "analysis.json", "report.html"
TAGGER = "en_core_web_sm"
_ORDER = ("artemis", "contrastive", "combined", "full")
_PDFS = ("distribution.pdf", "neighbours.pdf", "histogram.pdf", "correlation.pdf")
_Subsets = Mapping[str, Mapping[str, Any]]


def analyze(
    dataset: str | Path,
    out: str | Path | None = None,
    *,
    encoder: str | None = None,
    classifier: str | None = None,
    tagger: str | None = None,
    max_captions: int = 30_000,
    language: str | None = None,
) -> dict[str, Any]:
    """Measure the emotional bias of each subset of a dataset, over all its splits.

    A part of the analysis whose default model is missing is left out, with a note. A model that you name must load.

    Args:
        dataset: A folder made by `prepare`.
        out: A folder for `analysis.json`, `report.html` and the charts. By default nothing is written.
        encoder: The vision model that finds look-alikes. By default it is ResNet-18.
        classifier: The folder or Hub id of a GoEmotions classifier. By default it is `runs/goemotions`.
        tagger: The name or folder of the spaCy pipeline for parts of speech. By default it is `en_core_web_sm`.
        max_captions: The classifier and the tagger read a seeded sample of this size from a subset that has more.
        language: Use only the rows in this language. If the dataset names no languages, this says which it is in.

    Returns:
        What `analysis.json` holds. `subsets` has each subset's figures, `models` names the models that were used, and
            `notes` says what was left out.
    """
    if max_captions < 1:
        raise InputError(f"At least 1 caption must be read, not {max_captions}.")
    if out is not None:
        out = Path(out).expanduser()
        require_own_folder(out, RESULTS, "an analysis", key="subsets")
    data = PreparedDataset(dataset, language)
    present = [name for name in _ORDER if name in data.subsets and data.splits(name)]
    tables = {name: pa.concat_tables(data.rows(name, split) for split in data.splits(name)) for name in present}
    votes = {name: count_votes(rows, data.emotions) for name, rows in tables.items()}
    subsets = {name: vote_statistics(counts, data.emotions) for name, (_, counts) in votes.items()}
    notes = ["The dataset is the synthetic gallery: these figures say nothing about people."] if data.synthetic else []

    trained = None if classifier else trained_classifier("goemotions")
    grid = 4 if encoder else 0  # as speakers and judges have it, so that the feature cache is shared
    parts: dict[str, tuple[str, Any, str | None, Callable[[Any], Any]]] = {
        "parts_of_speech": ("Parts of speech", tagger, TAGGER, Tagger),
        "goemotions": ("The GoEmotions figures", classifier, trained, FineEmotions),
        "neighbourhoods": ("Neighbourhoods", encoder, IMAGE_ENCODER, partial(load_encoder, grid_size=grid)),
    }
    captions = {name: rows["utterance"].to_pylist() for name, rows in tables.items()}
    english = all(is_english(captions["full"], each) for each in data.languages or [data.language])
    models, names = {}, {}
    for part, (title, named, default, load) in parts.items():  # all before any runs, so that a wrong name costs no time
        if not (english or named or part == "neighbourhoods"):
            notes.append(
                f"{title} are left out. Their default model reads only English: name another, or a --language."
            )
            continue
        try:
            models[part], names[part] = load(named or default), named or default
        except InputError as error:
            if named is not None:
                raise InputError(f"{title} cannot be measured. {error}") from error
            notes.append(f"{title} are left out. {error}")

    for name, texts in captions.items():
        captions[name] = random.Random(0).sample(texts, min(len(texts), max_captions))
        subsets[name]["captions_read"] = len(captions[name])
    for part, model in models.items():
        logger.info(f"Measuring {part.replace('_', ' ')} with {names[part]}.")
        found = _neighbourhoods(model, data, votes) if part == "neighbourhoods" else _read(model, captions)
        for name, figures in found.items():
            subsets[name][part] = figures

    summary = {
        "format_version": 1,
        "dataset": data.folder.resolve().name,
        "synthetic": data.synthetic,
        "models": {part: short_name(str(names[part])) for part in models},
        "subsets": subsets,
        "notes": notes,
    }
    if out is not None:
        with atomic_folder(out, (RESULTS, _REPORT, *_PDFS)) as draft:
            charts = analysis_charts(summary, draft)
            page = render_page(__package__, "analysis.html.jinja", summary=summary, charts=charts)
            write_json(draft / RESULTS, summary)
            (draft / _REPORT).write_text(page, encoding="utf-8")
    return summary


def _neighbourhoods(encoder: Any, data: PreparedDataset, votes: Mapping[str, Any]) -> dict[str, Any]:
    images = stored_images(data)
    vectors = embed_images(encoder, list(images.values()), torch.float32)
    rows = {name: row for row, name in enumerate(images)}
    return {
        subset: neighbourhood_statistics(counts, vectors[[rows[name] for name in paintings]], data.emotions)
        for subset, (paintings, counts) in votes.items()
    }


def _read(model: Any, captions: Mapping[str, list[str]]) -> dict[str, Any]:
    """Subsets share most captions, and the model reads each once. Sorted by length, a batch needs little padding."""
    distinct = sorted({text for texts in captions.values() for text in texts}, key=lambda text: (len(text), text))
    values, rows = model(distinct), {text: row for row, text in enumerate(distinct)}
    return {name: model.summary(values[[rows[text] for text in texts]]) for name, texts in captions.items()}


def analysis_charts(summary: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """The paper's Figures 4 and 5, where the analysis has their values, as data URLs and as PDFs in `folder`."""
    painters: dict[str, Callable[[_Subsets], Figure]] = {"distribution": _distribution}
    if any(row.get("neighbourhoods", {}).get("same_sentiment") for row in summary["subsets"].values()):
        painters["neighbours"] = _same_sentiment
    if "goemotions" in summary["models"]:
        painters |= {"histogram": _histogram, "correlation": _correlation}

    def labelled(name: str) -> Figure:
        figure = painters[name](summary["subsets"])
        if summary["synthetic"]:
            figure.supxlabel("Synthetic gallery")
        return figure

    return {name: publish(partial(labelled, name), folder / f"{name}.pdf") for name in painters}


def _distribution(subsets: _Subsets) -> Figure:
    figure = Figure(figsize=(10.5, 3.2), layout="constrained")
    for key, axes in zip(("emotions", "sentiments"), figure.subplots(1, 2, width_ratios=(3, 1)), strict=True):
        bars = _shares(axes, [row[key] for row in subsets.values()], "Share of annotations")
        for label in axes.get_xticklabels():
            label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
    figure.legend(bars, list(subsets), loc="outside upper center", ncols=len(subsets), frameon=False)
    return figure


def _same_sentiment(subsets: _Subsets) -> Figure:
    figure = Figure(figsize=(10.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for (name, row), colour in zip(subsets.items(), COLOURS, strict=False):
        if shares := row["neighbourhoods"]["same_sentiment"]:
            axes.plot([int(k) for k in shares], list(shares.values()), "o-", color=colour, label=name)
            axes.axhline(row["neighbourhoods"]["chance"], color=colour, linestyle=":")
    axes.set(xlabel="K nearest paintings", ylabel="Same single sentiment", xticks=range(2, 11))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    tidy(axes)
    figure.legend(loc="outside upper center", ncols=len(subsets), frameon=False)
    return figure


def _histogram(subsets: _Subsets) -> Figure:
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    axes = figure.subplots()
    bars = _shares(axes, [row["goemotions"]["histogram"] for row in subsets.values()], "Mean probability")
    axes.tick_params(axis="x", rotation=90)
    figure.legend(bars, list(subsets), loc="outside upper center", ncols=len(subsets), frameon=False)
    return figure


def _correlation(subsets: _Subsets) -> Figure:
    lines = (len(subsets) + 1) // 2
    figure = Figure(figsize=(10.5, 4.9 * lines), layout="constrained")
    grid = figure.subplots(lines, 2, squeeze=False)
    for (name, row), axes in zip(subsets.items(), grid.flat, strict=False):
        labels, values = list(row["goemotions"]["histogram"]), np.array(row["goemotions"]["correlation"], dtype=float)
        picture = axes.imshow(values, vmin=-1, vmax=1, cmap="RdBu_r", interpolation="none")
        axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
        axes.set_yticks(range(len(labels)), labels, fontsize=7)
        axes.set_title(name)
    figure.colorbar(picture, ax=grid, shrink=0.5, label="Pearson's r")
    return figure


def _shares(axes: Any, rows: list[Mapping[str, float]], label: str) -> list[Any]:
    bars = grouped_bars(axes, list(rows[0]), [list(row.values()) for row in rows], COLOURS)
    axes.set_ylabel(label)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return bars
