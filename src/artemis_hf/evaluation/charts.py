"""The look that all charts share, and the per-emotion chart, after the paper's Figure 7."""

import io
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from artemis_hf.emotions import EMOTIONS
from artemis_hf.evaluation.columns import LABELS

# Okabe and Ito's, safe for colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_CONTROL_COLOURS = ("#d0d0d0", "#9a9a9a", "#555555")


def per_emotion_chart(summary: Mapping[str, Any], keys: Sequence[str]) -> bytes:
    """An SVG with one panel for each of the metrics `keys`. An absent emotion has no bar."""
    rows = [(row, COLOURS[index % len(COLOURS)]) for index, row in enumerate(summary["models"])]
    rows += [pair for pair in zip(summary["controls"], _CONTROL_COLOURS, strict=False) if pair[0]["per_emotion"]]
    ticks = [f"{name}\n{summary['items_by_emotion'].get(name, 0):,} items" for name in EMOTIONS] + ["mean"]
    with drawing():
        figure = Figure(figsize=(10.5, 0.6 + 2.3 * len(keys)), layout="constrained")
        for key, axes in zip(keys, figure.subplots(len(keys), squeeze=False)[:, 0], strict=True):
            scores = (row["per_emotion"][key] for row, _ in rows)
            heights = [[*each["emotions"].values(), each["mean"]] for each in scores]
            bars = grouped_bars(axes, ticks, heights, [colour for _, colour in rows])
            axes.set_ylabel(LABELS[key])
        title = "Synthetic gallery" if summary["synthetic"] else None
        names = [row["name"] for row, _ in rows]
        figure.legend(bars, names, loc="outside upper center", ncols=min(len(rows), 6), frameon=False, title=title)
        return as_svg(figure)


def drawing() -> AbstractContextManager[None]:
    """Names are never read as formulas, and the same chart gives the same bytes."""
    return matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "artemis", "font.size": 9})


def grouped_bars(axes: Any, ticks: Sequence[str], series: Sequence[Sequence[Any]], colours: Sequence[str]) -> list[Any]:
    places, width = np.arange(len(ticks)) - 0.4, 0.8 / len(series)
    bars = [
        axes.bar(places + (index + 0.5) * width, np.array(heights, dtype=float), width, color=colours[index])
        for index, heights in enumerate(series)
    ]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set_xlim(-0.6, len(ticks) - 0.4)
    tidy(axes)
    return bars


def tidy(axes: Any) -> None:
    axes.set_axisbelow(True)
    axes.grid(axis="y", color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)


def as_svg(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
