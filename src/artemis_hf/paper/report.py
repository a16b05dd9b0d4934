"""A reproduction as one HTML file."""

import json
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from artemis_hf.contrast.analysis_report import analysis_charts
from artemis_hf.data import open_image
from artemis_hf.evaluation.charts import per_emotion_chart
from artemis_hf.evaluation.evaluation_folder import captions_file
from artemis_hf.evaluation.pages import embedded, render_page, thumbnail
from artemis_hf.features.extraction import StoredImage
from artemis_hf.paper.layout import TITLES, table_text

_EXAMPLES, _THUMBNAIL = 8, 320


def render_reproduction(
    summary: Mapping[str, Any], analysis: Mapping[str, Any], evaluation: Path, images: Mapping[str, StoredImage]
) -> str:
    """`evaluation` is the folder of one seed's scoring of Table 2 under the default protocol."""
    charts = analysis_charts(analysis)
    if (figure := summary["figure_7"]) is not None:
        keys = [key for key in ("cider", "meteor") if key in figure["models"][0]["per_emotion"]]
        drawn = per_emotion_chart(figure | {"controls": [], "synthetic": summary["synthetic"]}, keys)
        charts["per_emotion"] = embedded(drawn, "image/svg+xml")
    return render_page(
        __package__,
        "reproduction.html.jinja",
        summary=summary,
        titles=TITLES,
        tables={name: table_text(name, rows) for name, rows in summary["tables"].items()},
        charts=charts,
        examples=_examples(evaluation, images),
    )


def _examples(evaluation: Path, images: Mapping[str, StoredImage]) -> list[dict[str, Any]]:
    grounded, plain = (_captions(captions_file(evaluation, name)) for name in ("sat-combined", "sat-plain-combined"))
    return [
        {
            "painting": painting,
            "image": thumbnail(open_image(images[painting].path), _THUMBNAIL),
            "plain": next(iter(plain[painting].values())),
            "grounded": grounded[painting],
        }
        for painting in random.Random(0).sample(sorted(grounded), min(_EXAMPLES, len(grounded)))
    ]


def _captions(path: Path) -> dict[str, dict[str, str]]:
    captions: dict[str, dict[str, str]] = {}
    for row in map(json.loads, path.read_bytes().splitlines()):
        captions.setdefault(row["painting_id"], {})[row["emotion"]] = row["prediction"]
    return captions
