"""The per-emotion chart, after the paper's Figure 7."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from artemis_hf.emotions import EMOTIONS
from artemis_hf.experiments.columns import LABELS

_COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)  # Okabe and Ito's, safe for colour blindness
_CONTROL_COLOURS = ("#c4c4c4", "#6f6f6f")


def per_emotion_chart(summary: Mapping[str, Any], keys: Sequence[str]) -> bytes:
    """An SVG with one panel for each of the metrics `keys`. An absent emotion has no bar."""
    rows = [(row, _COLOURS[index % len(_COLOURS)]) for index, row in enumerate(summary["models"])]
    rows += [pair for pair in zip(summary["controls"], _CONTROL_COLOURS, strict=False) if pair[0]["per_emotion"]]
    ticks = [f"{name}\n{summary['items'].get(name, 0):,} items" for name in EMOTIONS] + ["mean"]
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "artemis", "font.size": 9}):
        figure = Figure(figsize=(10.5, 0.6 + 2.3 * len(keys)), layout="constrained")
        for key, axes in zip(keys, figure.subplots(len(keys), squeeze=False)[:, 0], strict=True):
            bars, width = [], 0.8 / len(rows)
            for index, (row, colour) in enumerate(rows):
                scores = row["per_emotion"][key]
                heights = np.array([*scores["emotions"].values(), scores["mean"]], dtype=float)
                bars.append(axes.bar(np.arange(len(ticks)) - 0.4 + (index + 0.5) * width, heights, width, color=colour))
            axes.set_xticks(range(len(ticks)), ticks)
            axes.set(ylabel=LABELS[key], xlim=(-0.6, len(ticks) - 0.4), axisbelow=True)
            axes.grid(axis="y", color="#e6e6e6")
            axes.spines[["top", "right"]].set_visible(False)
        title = "Synthetic gallery" if summary["synthetic"] else None
        names = [row["name"] for row, _ in rows]
        figure.legend(bars, names, loc="outside upper center", ncols=min(len(rows), 6), frameon=False, title=title)
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
