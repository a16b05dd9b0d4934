"""The whole job on a generated gallery, for those who have no ArtEmis files yet."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from artemis_hf.captioning import Speaker, caption_files
from artemis_hf.captioning.caption_file import CaptionRow
from artemis_hf.captioning.records import UNFINISHED, load_record
from artemis_hf.data import PreparedDataset, prepare, write_gallery
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.evaluation import evaluate
from artemis_hf.training.checkpoints import require_model_folder
from artemis_hf.workflows.training import train

logger = logging.getLogger(__name__)

_SHOWN = 5
_PAINTINGS, _SIZE = 180, 512  # the demo shows them large


@dataclass(frozen=True)
class Quickstart:
    """What `quickstart` made.

    Attributes:
        dataset: The folder of the synthetic dataset.
        model: The speaker's folder.
        evaluation: The folder of its evaluation, with `report.html`.
        scores: What `evaluate` returned.
        captions: The speaker's captions for a few test paintings.
    """

    dataset: Path
    model: Path
    evaluation: Path
    scores: dict[str, Any]
    captions: list[CaptionRow]


def quickstart(
    out: str | Path = ".", *, paintings: int | None = None, settings: Mapping[str, Any] | None = None
) -> Quickstart:
    """Paint a synthetic gallery, prepare it, train and evaluate a small SAT on it, and caption a few pictures.

    Args:
        out: The folder in which to leave `artemis_v2` and `runs/quickstart`.
        paintings: How many pictures to paint. By default there are 180.
        settings: Values that override those of SAT's `quickstart` recipe, by dotted name, as in `{"epochs": 3}`.

    Raises:
        InputError: It would replace a real dataset, or a speaker that was trained on one.
    """
    dataset, model = Path(out) / "artemis_v2", Path(out) / "runs" / "quickstart"
    require_model_folder(model)
    records = (load_record(folder) for folder in (model, model / UNFINISHED) if folder.is_dir())
    if any(record is not None and not record.synthetic for record in records):
        raise InputError(f"{model} was trained on real data, and quickstart would replace it. Choose another --out.")

    logger.info("Painting a synthetic gallery.")
    count = _PAINTINGS if paintings is None else paintings
    with tempfile.TemporaryDirectory() as folder:
        gallery = write_gallery(folder, paintings=count, size=_SIZE, every_emotion=True)
        logger.info(prepare(gallery.csvs, gallery.images, dataset, synthetic=True).summary())
    # The contrastive rows only repeat each picture's usual emotion, which would drown the other eight.
    train("sat", dataset, subset="artemis", recipe="quickstart", settings=settings, out=model)
    unjudged = dict.fromkeys(("fluency", "image_match"))  # their models are 2 GB, and say nothing of a toy gallery
    scores = evaluate(model, dataset, judges=unjudged, out=model / "evaluation")
    return Quickstart(dataset, model, model / "evaluation", scores, _samples(PreparedDataset(dataset), model))


def _samples(dataset: PreparedDataset, model: Path) -> list[CaptionRow]:
    """Test paintings with different leading emotions, each explained with its own."""
    by_emotion = {
        EMOTIONS[row["emotion_counts"].index(max(row["emotion_counts"]))]: dataset.folder / row["file_name"]
        for row in dataset.paintings("test").to_pylist()
    }
    speaker = Speaker.load(model)
    return [
        caption_files(speaker, image, emotion).rows[0] for emotion, image in sorted(by_emotion.items())[::2][:_SHOWN]
    ]
