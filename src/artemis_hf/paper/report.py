"""A reproduction's results, as JSON and as one HTML file."""

import json
import random
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from artemis_hf.captioning.records import RECORD
from artemis_hf.contrast.analysis import RESULTS
from artemis_hf.contrast.charts import analysis_charts
from artemis_hf.evaluation.report import SCORES, captions_file
from artemis_hf.features.extraction import StoredImage, stored_images
from artemis_hf.paper.design import TRAININGS
from artemis_hf.paper.plan import Plan, read_result
from artemis_hf.paper.tables import TITLES, paper_tables, per_emotion_means, table_text
from artemis_hf.reports.charts import per_emotion_chart, publish
from artemis_hf.reports.pages import render_page, thumbnail
from artemis_hf.reports.tables import write_csv, write_table
from artemis_hf.storage import atomic_file, write_json

_EXAMPLES, _THUMBNAIL = 8, 320
_PAPER_ROWS = 455_000


def write_reproduction(plan: Plan, numbers: list[int]) -> dict[str, Any]:
    """Write and return the results of the finished steps, for the seeds `numbers`."""
    seeds = [{name: read_result(plan.scores_folder(name, seed) / SCORES) for name in plan.scorings} for seed in numbers]
    analysis = read_result(plan.out / "analysis" / RESULTS)
    notes = [note for seed in seeds for summary in seed.values() for note in summary["notes"]] + analysis["notes"]
    figure = None
    if "c40" in plan.scorings:
        counts = seeds[0]["c40-per-emotion"]["items_by_emotion"]
        figure = {"items_by_emotion": counts, "models": per_emotion_means(seeds)}
    else:
        notes.append("Table 3 and Figure 7 are left out: the dataset has no v1 annotations in a c40 split.")
    records = {name: read_result(plan.model_folder(name, numbers[0]) / RECORD) for name in plan.recipes}
    captions = {TRAININGS[name].subset: records[name]["dataset"]["captions"] for name in records if "sat" in name}
    if plan.budget != "paper" or plan.settings or captions["combined"] < _PAPER_ROWS / 2:
        notes.insert(
            0,
            f"These speakers have the {plan.budget} recipes{' with changes' if plan.settings else ''}, and learnt from "
            f"{captions['combined']:,} captions of Combined, which has {_PAPER_ROWS:,} over all its splits in the "
            "paper. Do not expect the published figures.",
        )
    summary = {
        "format_version": 1,
        "dataset": plan.data.folder.resolve().name,
        "synthetic": plan.data.synthetic,
        "budget": plan.budget,
        "seeds": numbers,
        "captions": captions,
        "tables": paper_tables(seeds, analysis),
        "figure_7": figure,
        "notes": list(dict.fromkeys(notes)),
    }
    page = _publish(
        plan.out, summary, analysis, _examples(plan.scores_folder("combined", numbers[0]), stored_images(plan.data))
    )
    write_json(plan.out / "results.json", summary)
    with atomic_file(plan.out / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return summary


def _publish(
    folder: Path, summary: Mapping[str, Any], analysis: Mapping[str, Any], examples: list[dict[str, Any]]
) -> str:
    """Write the tables and figures, and return the page."""
    charts = analysis_charts(analysis, folder)
    if (figure := summary["figure_7"]) is not None:
        keys = [key for key in ("cider", "meteor") if key in figure["models"][0]["per_emotion"]]
        paint = partial(per_emotion_chart, figure | {"controls": [], "synthetic": summary["synthetic"]}, keys)
        charts["per_emotion"] = publish(paint, folder / "per-emotion.pdf")
    tables = {name: table_text(name, rows) for name, rows in summary["tables"].items()}
    for name, lines in tables.items():
        write_table(folder / name, TITLES[name] + (" (synthetic gallery)" if summary["synthetic"] else ""), lines)
    figures = (
        [table, row["name"], row["source"], key, cell["mean"], cell["spread"]]
        for table, rows in summary["tables"].items()
        for row in rows
        for key, cell in row["cells"].items()
    )
    write_csv(folder / "results.csv", [["table", "name", "source", "metric", "mean", "spread"], *figures], summary)
    values = {"summary": summary, "titles": TITLES, "tables": tables, "charts": charts, "examples": examples}
    return render_page(__package__, "reproduction.html.jinja", **values)


def _examples(evaluation: Path, images: Mapping[str, StoredImage]) -> list[dict[str, Any]]:
    """Figure 6: for some paintings, each SAT's captions by emotion."""
    found: dict[str, dict[str, Any]] = defaultdict(lambda: defaultdict(dict))
    for kind, name in (("grounded", "sat-combined"), ("plain", "sat-plain-combined")):
        for row in map(json.loads, captions_file(evaluation, name).read_bytes().splitlines()):
            found[row["painting_id"]][kind][row["emotion"]] = row["prediction"]
    drawn = random.Random(0).sample(sorted(found), min(_EXAMPLES, len(found)))
    return [found[name] | {"painting": name, "image": thumbnail(images[name].path, _THUMBNAIL)} for name in drawn]
