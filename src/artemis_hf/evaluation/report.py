"""An evaluation as one HTML file that needs nothing beside it."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from artemis_hf.data import open_image
from artemis_hf.evaluation.charts import per_emotion_chart
from artemis_hf.evaluation.columns import HEADLINE, LABELS, format_score, present
from artemis_hf.evaluation.pages import embedded, render_page, thumbnail
from artemis_hf.evaluation.scoring import Result
from artemis_hf.features.extraction import StoredImage

_EXAMPLES, _THUMBNAIL = 12, 320


def render_report(
    summary: Mapping[str, Any],
    speakers: Sequence[Result],
    controls: Sequence[Result],
    images: Mapping[str, StoredImage],
) -> str:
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
        fixed_sentence=next((result.captions[0] for result in controls if result.name == "fixed sentence"), None),
        examples=_examples(speakers, images),
    )


def _examples(speakers: Sequence[Result], images: Mapping[str, StoredImage]) -> list[dict[str, Any]]:
    """A seeded draw that takes the emotions in turn, so that it cannot flatter a speaker."""
    task = speakers[0].task
    order = random.Random(0).sample(range(len(task.items)), len(task.items))
    turns: dict[str, list[int]] = {}
    for index in {task.items[index].painting: index for index in order}.values():
        turns.setdefault(task.items[index].emotion, []).append(index)
    examples = []
    for _, index in sorted(pair for indices in turns.values() for pair in enumerate(indices))[:_EXAMPLES]:
        item = task.items[index]
        notes = task.annotations[item.painting]
        examples.append(
            {
                "painting": item.painting,
                "emotion": item.emotion,
                "image": thumbnail(open_image(images[item.painting].path), _THUMBNAIL),
                "captions": {result.name: result.captions[index] for result in speakers},
                "annotator": notes.raw[notes.emotions.index(item.emotion)],
            }
        )
    return examples
