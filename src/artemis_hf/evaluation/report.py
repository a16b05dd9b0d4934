"""What an evaluation leaves on disk: its scores, its captions, and one HTML page that needs nothing beside it."""

import json
import random
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from artemis_hf.evaluation.charts import per_emotion_chart
from artemis_hf.evaluation.columns import HEADLINE, LABELS, format_score, present
from artemis_hf.evaluation.pages import embedded, render_page, thumbnail
from artemis_hf.evaluation.scoring import Result
from artemis_hf.features.extraction import StoredImage
from artemis_hf.storage import atomic_folder, write_json

SCORES, _CAPTIONS, _REPORT = "scores.json", "captions", "report.html"
_EXAMPLES, _THUMBNAIL = 12, 320


def write_evaluation(
    out: Path,
    summary: dict[str, Any],
    speakers: list[Result],
    controls: list[Result],
    images: Mapping[str, StoredImage],
) -> None:
    with atomic_folder(out, (SCORES, _CAPTIONS, _REPORT)) as folder:
        (folder / _CAPTIONS).mkdir()
        if (out / _CAPTIONS).is_dir():  # the user may keep other systems' captions there
            shutil.copytree(out / _CAPTIONS, folder / _CAPTIONS, symlinks=True, dirs_exist_ok=True)
            before = json.loads((out / SCORES).read_bytes())
            for row in before["models"] + before["controls"]:
                captions_file(folder, row["name"]).unlink(missing_ok=True)
        for result in speakers + controls:
            _write_captions(captions_file(folder, result.name), result)
        write_json(folder / SCORES, summary)
        fixed = next((result.captions[0] for result in controls if result.name == "fixed sentence"), None)
        (folder / _REPORT).write_text(_page(summary, fixed, _examples(speakers, images)), encoding="utf-8")


def captions_file(folder: Path, name: str) -> Path:
    return folder / _CAPTIONS / f"{name.replace('/', '--').replace(', ', '-').replace(' ', '-')}.jsonl"


def _write_captions(path: Path, result: Result) -> None:
    written = result.exam.protocol.written
    with path.open("w", encoding="utf-8") as file:
        for item, caption in zip(result.exam.items, result.captions, strict=True):
            row = {"painting_id": item.painting, "emotion": item.emotion, "prediction": written(caption)}
            references = {"references": item.references, "reference_emotions": item.reference_emotions}
            file.write(json.dumps(row | references, ensure_ascii=False) + "\n")


def _page(summary: dict[str, Any], fixed_sentence: str | None, examples: list[dict[str, Any]]) -> str:
    rows = summary["models"] + summary["controls"]
    breakdown = summary["models"][0]["per_emotion"]
    charted = [key for key in ("cider", "meteor") if key in breakdown] or list(breakdown)[-1:]
    return render_page(
        __package__,
        "report.html.jinja",
        summary=summary,
        rows=rows,
        headline=present(HEADLINE, rows),
        others=present([key for key in LABELS if key not in HEADLINE], rows),
        labels=LABELS,
        show=format_score,
        charted=charted,
        chart=embedded(per_emotion_chart(summary, charted), "image/svg+xml") if charted else None,
        fixed_sentence=fixed_sentence,
        examples=examples,
    )


def _examples(speakers: Sequence[Result], images: Mapping[str, StoredImage]) -> list[dict[str, Any]]:
    """A seeded draw that takes the emotions in turn, so that it cannot flatter a speaker."""
    exam = speakers[0].exam
    order = random.Random(0).sample(range(len(exam.items)), len(exam.items))
    turns: dict[str, list[int]] = {}
    for index in {exam.items[index].painting: index for index in order}.values():
        turns.setdefault(exam.items[index].emotion, []).append(index)
    examples = []
    for _, index in sorted(pair for indices in turns.values() for pair in enumerate(indices))[:_EXAMPLES]:
        item = exam.items[index]
        notes = exam.annotations[item.painting]
        captions = {result.name: result.captions[index] for result in speakers}
        shown = {"image": thumbnail(images[item.painting].path, _THUMBNAIL), "captions": captions}
        examples.append(vars(item) | shown | {"annotator": notes.raw[notes.emotions.index(item.emotion)]})
    return examples
