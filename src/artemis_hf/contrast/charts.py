"""The charts of a bias analysis, after the paper's Figures 4 and 5."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from artemis_hf.reports.charts import COLOURS, grouped_bars, publish, tidy

PDFS = ("distribution.pdf", "neighbours.pdf", "histogram.pdf", "correlation.pdf")
Subsets = Mapping[str, Mapping[str, Any]]


def analysis_charts(summary: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """Those that the analysis has figures for, as data URLs. Each is also written into `folder` as a PDF."""
    painters: dict[str, Callable[[Subsets], Figure]] = {"distribution": _distribution}
    if any(row.get("neighbourhoods", {}).get("same_sentiment") for row in summary["subsets"].values()):
        painters["neighbours"] = _neighbours
    if "goemotions" in summary["models"]:
        painters |= {"histogram": _histogram, "correlation": _correlation}

    def labelled(name: str) -> Figure:
        figure = painters[name](summary["subsets"])
        if summary["synthetic"]:
            figure.supxlabel("Synthetic gallery")
        return figure

    return {name: publish(partial(labelled, name), folder / f"{name}.pdf") for name in painters}


def _distribution(subsets: Subsets) -> Figure:
    figure = Figure(figsize=(10.5, 3.2), layout="constrained")
    for key, axes in zip(("emotions", "sentiments"), figure.subplots(1, 2, width_ratios=(3, 1)), strict=True):
        bars = _shares(axes, [row[key] for row in subsets.values()], "Share of annotations")
        for label in axes.get_xticklabels():
            label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
    figure.legend(bars, list(subsets), loc="outside upper center", ncols=len(subsets), frameon=False)
    return figure


def _neighbours(subsets: Subsets) -> Figure:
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


def _histogram(subsets: Subsets) -> Figure:
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    axes = figure.subplots()
    bars = _shares(axes, [row["goemotions"]["histogram"] for row in subsets.values()], "Mean probability")
    axes.tick_params(axis="x", rotation=90)
    figure.legend(bars, list(subsets), loc="outside upper center", ncols=len(subsets), frameon=False)
    return figure


def _correlation(subsets: Subsets) -> Figure:
    figure = Figure(figsize=(10.5, 4.9 * (lines := (len(subsets) + 1) // 2)), layout="constrained")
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
