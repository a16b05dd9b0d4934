"""The paper's tables, with the mean and spread of our seeds beside the published figures, as data and as text."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from artemis_hf.metrics.per_emotion import mean_of_present
from artemis_hf.paper import design
from artemis_hf.paper.design import AUTHORS_SCORING, SCORINGS, TRAININGS
from artemis_hf.reports.columns import LABELS, format_score

Seed = Mapping[str, Mapping[str, Any]]
"""What `evaluate` returned for each of the `SCORINGS`."""

Scores = Mapping[str, float | None]
Row = dict[str, Any]

_PUBLISHED, _THEIRS, _SAME, _OURS = "published", "authors", "paper-m2", "default"
_BEYOND = ("distinct", "specificity", "emotion_heard", "fluency")
TITLES = {
    "table_2": "Table 2: speakers trained and tested on Combined",
    "lead": "SAT's lead over the nearest neighbour",
    "table_3_per_caption": "Table 3, per caption: SAT by its training set, on C40",
    "table_3_per_emotion": "Table 3, per emotion",
    "table_1": "Table 1: parts of speech in a caption",
    "balance": "Sentiment and entropy",
}
_SOURCES = {"authors": "authors' protocol", "paper-m2": "paper-m2 for both", "default": "default protocol"}
_OWN_LABELS = {"entropy": "Entropy, K = 20", "goemotions_entropy": "GoEmotions entropy"}


def paper_tables(seeds: Sequence[Seed], analysis: Mapping[str, Any]) -> dict[str, list[Row]]:
    """Each table is rows of `name`, `source`, `control` and `cells`. A cell has `mean`, `spread` and `values`."""
    tables = {"table_2": _table_2(seeds), "lead": _lead(seeds)}
    if "c40" in seeds[0]:
        tables["table_3_per_caption"] = _table_3(seeds, "c40-per-caption", "c40", design.TABLE_3_PER_CAPTION)
        tables["table_3_per_emotion"] = _table_3(seeds, "c40-per-emotion", None, design.TABLE_3_PER_EMOTION)
    if "parts_of_speech" in analysis["models"]:
        tables["table_1"] = _table_1(analysis["subsets"])
    return tables | {"balance": _balance(analysis["subsets"])}


def per_emotion_means(seeds: Sequence[Seed]) -> list[Row]:
    """Figure 7's scores, averaged over the seeds, laid out as an evaluation's `models`."""
    rows = []
    for name in SCORINGS["c40-per-emotion"].trainings:
        runs = [_model(seed["c40-per-emotion"], name)["per_emotion"] for seed in seeds]
        means = {}
        for key, scores in runs[0].items():
            emotions = {
                each: mean_of_present(run[key]["emotions"][each] for run in runs) for each in scores["emotions"]
            }
            means[key] = {"emotions": emotions, "mean": mean_of_present(run[key]["mean"] for run in runs)}
        rows.append({"name": name, "per_emotion": means})
    return rows


def _table_2(seeds: Sequence[Seed]) -> list[Row]:
    rows = []
    for name in SCORINGS["combined"].trainings:
        label = name.removesuffix("-combined")
        if label in design.TABLE_2:
            rows.append(_published(label, design.METRICS, design.TABLE_2[label]))
        rows.append(_row(label, _THEIRS, [_scores(seed[AUTHORS_SCORING[name]], name) for seed in seeds]))
        rows.append(_row(label, _OURS, [_scores(seed["combined"], name) for seed in seeds]))
    return rows + _controls(seeds, "combined")


def _table_3(seeds: Sequence[Seed], theirs: str, ours: str | None, figures: Mapping[str, Sequence[float]]) -> list[Row]:
    rows = []
    for name in SCORINGS[theirs].trainings:
        subset = TRAININGS[name].subset
        rows.append(_published(subset, design.METRICS, figures[subset]))
        for source, scoring in ((_THEIRS, theirs), (_OURS, ours)):
            if scoring is not None:
                rows.append(_row(subset, source, [_scores(seed[scoring], name) for seed in seeds]))
    return rows + _controls(seeds, ours or theirs)


def _lead(seeds: Sequence[Seed]) -> list[Row]:
    rows = []
    for subset, figures in design.LEAD.items():
        rows.append(_row(subset, _PUBLISHED, [figures]))
        for source, scoring in ((_THEIRS, None), (_SAME, f"{subset}-paper-m2"), (_OURS, subset)):
            leads = []
            for seed in seeds:
                names = f"sat-{subset}", f"nn-{subset}"
                sat, nn = (_scores(seed[scoring or AUTHORS_SCORING[name]], name) for name in names)
                leads.append({key: 1 - nn[key] / sat[key] for key in (*figures, "cider") if sat.get(key) and key in nn})
            rows.append(_row(subset, source, leads))
    return rows


def _table_1(subsets: Mapping[str, Any]) -> list[Row]:
    rows = []
    for subset, figures in design.TABLE_1.items():
        rows.append(_published(subset, design.PARTS_OF_SPEECH, figures))
        rows.append(_row(subset, "measured", [subsets[subset]["parts_of_speech"]]))
    return rows


def _balance(subsets: Mapping[str, Any]) -> list[Row]:
    rows = []
    for subset, found in subsets.items():
        if subset in design.BALANCE:
            rows.append(_row(subset, _PUBLISHED, [design.BALANCE[subset]]))
        figures = {side: found["sentiments"][side] for side in ("positive", "negative")}
        figures["entropy"] = found.get("neighbourhoods", {}).get("entropy")
        figures["goemotions_entropy"] = found.get("goemotions", {}).get("entropy")
        rows.append(_row(subset, "measured", [figures]))
    return rows


def _controls(seeds: Sequence[Seed], scoring: str) -> list[Row]:
    """They do not depend on the seed."""
    source = _OURS if SCORINGS[scoring].protocol == "default" else _THEIRS
    return [_row(row["name"], source, [_shown(row)]) | {"control": True} for row in seeds[0][scoring]["controls"]]


def _model(summary: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return next(row for row in summary["models"] if row["name"] == name)


def _scores(summary: Mapping[str, Any], name: str) -> dict[str, float]:
    return _shown(_model(summary, name))


def _shown(row: Mapping[str, Any]) -> dict[str, float]:
    return {key: row["scores"][key] for key in (*design.METRICS, *_BEYOND) if key in row["scores"]}


def _published(name: str, keys: Sequence[str], figures: Sequence[float]) -> Row:
    return _row(name, _PUBLISHED, [dict(zip(keys, figures, strict=True))])


def _row(name: str, source: str, runs: Sequence[Scores]) -> Row:
    """A figure that any seed lacks is left out, so that every mean is over all of them."""
    cells = {}
    for key in runs[0]:
        values = [value for run in runs if (value := run.get(key)) is not None]
        if len(values) == len(runs):
            cells[key] = {"mean": fmean(values), "spread": stdev(values) if len(runs) > 1 else None, "values": values}
    return {"name": name, "source": source, "control": False, "cells": cells}


def table_text(table: str, rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A header, and then each row's name, source and figures."""
    keys = list(dict.fromkeys(key for row in rows for key in row["cells"]))
    lines = [["", "", *((LABELS | _OWN_LABELS).get(key, key.capitalize()) for key in keys)]]
    for row in rows:
        name = f"{row['name']} (control)" if row["control"] else row["name"]
        cells = (_cell(table, key, row["cells"][key]) if key in row["cells"] else "" for key in keys)
        lines.append([name, _SOURCES.get(row["source"], row["source"]), *cells])
    return lines


def _cell(table: str, key: str, cell: Mapping[str, Any]) -> str:
    form = ".1f" if table == "table_1" else ".0%" if table == "lead" or key in ("positive", "negative") else None
    figures = (value for value in (cell["mean"], cell["spread"]) if value is not None)
    return " ± ".join(format(value, form) if form else format_score(key, value) for value in figures)
