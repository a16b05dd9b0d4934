"""What an evaluation leaves on disk: scores, captions, tables, figures, and a page that needs nothing beside it."""

import json
import random
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from scipy.stats import rankdata

from artemis_hf.evaluation.caption_files import write_captions
from artemis_hf.evaluation.protocols import Key
from artemis_hf.evaluation.scoring import Result
from artemis_hf.evaluation.systems import Entry
from artemis_hf.features.extraction import StoredImage
from artemis_hf.reports import charts, tables
from artemis_hf.reports.columns import (
    HEADLINE,
    JUDGED,
    LABELS,
    NOT_COUNTED,
    OVERLAP,
    format_score,
    present,
)
from artemis_hf.reports.pages import render_page, thumbnail
from artemis_hf.storage import atomic_folder, write_json

SCORES, _CAPTIONS, _REPORT = "scores.json", "captions", "report.html"
_FIGURES = ("scores.pdf", "per-emotion.pdf")
_FILES = (SCORES, _REPORT, *tables.FILES, *_FIGURES)
_EXAMPLES, _EXTREMES, _THUMBNAIL, _SMALL_THUMBNAIL = 12, 4, 320, 160
_RANKED_BY = ("cider", "specificity", "emotion_heard", "fluency", "image_match")

Scored = Sequence[tuple[Entry, Result]]


def write_evaluation(
    out: Path, summary: dict[str, Any], systems: Scored, controls: Scored, images: Mapping[str, StoredImage]
) -> None:
    breakdown = summary["models"][0]["per_emotion"]
    charted = [key for key in ("cider", "meteor") if key in breakdown] or list(breakdown)[-1:]
    with _replacing(out) as folder:
        for row, (entry, result) in zip(summary["models"] + summary["controls"], [*systems, *controls], strict=True):
            path = folder / _CAPTIONS / _file_name(entry.name)
            while path.exists() or path.is_symlink():
                path = path.with_stem(f"{path.stem}-scored")
            write_captions(path, result.eval_set, entry)
            row["captions"] = f"{_CAPTIONS}/{path.name}"
        write_json(folder / SCORES, summary)
        tables.write_tables(folder, summary, next(iter(charted), None))
        rows = summary["models"] + summary["controls"]
        figures = {}
        if bounded := [key for key in HEADLINE if any(key in row["intervals"] for row in rows)]:
            figures["scores"] = charts.publish(lambda: charts.scores_chart(summary, bounded), folder / _FIGURES[0])
        if charted:
            figures["per_emotion"] = charts.publish(
                lambda: charts.per_emotion_chart(summary, charted), folder / _FIGURES[1]
            )
        page = render_page(
            __package__,
            "report.html.jinja",
            summary=summary,
            rows=rows,
            overlap=present(OVERLAP, rows),
            judged=present(JUDGED, rows),
            others=present([key for key in LABELS if key not in HEADLINE], rows),
            labels=LABELS,
            show=format_score,
            not_counted=NOT_COUNTED,
            charted=charted,
            figures=figures,
            fixed_sentence=next((each.captions[0] for _, each in controls if each.name == "fixed sentence"), None),
            extremes={entry.name: found for entry, result in systems if (found := _extremes(entry, result, images))},
            examples=_examples(systems, images),
        )
        (folder / _REPORT).write_text(page, encoding="utf-8")


def _others_captions(out: Path) -> list[str]:
    """The names of the files that the user keeps among an evaluation's captions."""
    if not (out / _CAPTIONS).is_dir():
        return []
    before = json.loads((out / SCORES).read_bytes())
    ours = {Path(row.get("captions") or _file_name(row["name"])).name for row in before["models"] + before["controls"]}
    return sorted(path.name for path in (out / _CAPTIONS).iterdir() if path.name not in ours)


@contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    with atomic_folder(out, (*_FILES, _CAPTIONS)) as folder:
        (folder / _CAPTIONS).mkdir()
        if kept := _others_captions(out):
            shutil.copytree(out / _CAPTIONS, folder / _CAPTIONS, symlinks=True, dirs_exist_ok=True)
            for path in [path for path in (folder / _CAPTIONS).iterdir() if path.name not in kept]:
                path.unlink()
        yield folder


def captions_file(folder: Path, name: str) -> Path:
    return folder / _CAPTIONS / _file_name(name)


def _file_name(name: str) -> str:
    stem = name.removesuffix(".jsonl").replace("/", "--").replace(", ", "-").replace(" #", "-")
    return re.sub(r'[\s\\:*?"<>|\0]', "-", stem)[-80:] + ".jsonl"


def _extremes(entry: Entry, result: Result, images: Mapping[str, StoredImage]) -> list[tuple[Any, Any]]:
    """The best and the worst captions, in pairs, by their mean rank in the item scores that count."""
    scores: dict[Key, dict[str, float]] = defaultdict(dict)
    ranks: dict[Key, list[float]] = defaultdict(list)
    for name, part in result.measurements.items():
        for metric, values in part.statistics.item_scores().items():
            if metric in _RANKED_BY and name not in result.not_counted:
                for item, value, rank in zip(part.items, values.tolist(), rankdata(values) / len(values), strict=True):
                    scores[item.key][metric] = value
                    ranks[item.key].append(rank)
    ordered = sorted(ranks, key=lambda key: fmean(ranks[key]))
    best, worst = (_of_different_paintings(keys) for keys in (ordered[::-1], ordered))

    def shown(key: Key) -> dict[str, Any]:
        picture = thumbnail(images[key[0]].path, _SMALL_THUMBNAIL)
        return {"painting": key[0], "emotion": key[1], "image": picture, "scores": scores[key]} | _said(entry, key)

    return [(shown(good), shown(bad)) for good, bad in zip(best, worst, strict=True)][: len(ordered) // 2]


def _of_different_paintings(keys: list[Key]) -> list[Key]:
    first: dict[str, Key] = {}
    for key in keys:
        first.setdefault(key[0], key)
    return list(first.values())[:_EXTREMES]


def _examples(systems: Scored, images: Mapping[str, StoredImage]) -> list[dict[str, Any]]:
    """A seeded draw that takes the emotions in turn, so that it cannot flatter a system."""
    eval_set = systems[0][1].eval_set
    order = random.Random(0).sample(range(len(eval_set.items)), len(eval_set.items))
    turns: dict[str, list[int]] = {}
    for index in {eval_set.items[index].painting: index for index in order}.values():
        turns.setdefault(eval_set.items[index].emotion, []).append(index)
    examples = []
    for _, index in sorted(pair for indices in turns.values() for pair in enumerate(indices))[:_EXAMPLES]:
        item = eval_set.items[index]
        notes = eval_set.annotations[item.painting]
        captions = {entry.name: _said(entry, item.key) for entry, _ in systems}
        shown = {"image": thumbnail(images[item.painting].path, _THUMBNAIL), "captions": captions}
        examples.append(vars(item) | shown | {"annotator": notes.raw[notes.emotions.index(item.emotion)]})
    return examples


def _said(entry: Entry, key: Key) -> dict[str, Any]:
    return {"text": entry.captions[key], "unfinished": key in (entry.unfinished or ())}
