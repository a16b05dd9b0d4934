"""Captions for many files: broken ones are skipped, and an output file is resumed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from tqdm.auto import tqdm

from artemis_hf.captioning.caption_file import CaptionFile, CaptionRow
from artemis_hf.captioning.classifier import ImageClassifier
from artemis_hf.captioning.speaker import BATCH_IMAGES, Caption, Speaker
from artemis_hf.data import find_images, open_image
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError

_BATCH_PIXELS = 100_000_000
_CHECKED_ROWS = 3

_Say = Callable[..., list[Caption]]


@dataclass
class CaptionedFiles:
    rows: list[CaptionRow] = field(default_factory=list)
    """The new captions, each with `image`, `emotion` and `caption`."""
    resumed: int = 0
    """How many of the captions asked for were in the output file already."""
    skipped: dict[Path, str] = field(default_factory=dict)
    """Why each broken image could not be read."""


def caption_files(
    speaker: Speaker,
    paths: str | Path | Sequence[str | Path],
    emotions: str | Sequence[str] | None = None,
    *,
    classifier: ImageClassifier | None = None,
    contrast: float = 0,
    out: str | Path | None = None,
    on_row: Callable[[CaptionRow], None] | None = None,
) -> CaptionedFiles:
    """Caption image files and every image in folders. What `out`, a .csv or .jsonl file, holds is not done again.

    With a `classifier` in place of `emotions`, each image is captioned for its likeliest emotion.
    """
    if classifier is not None and (emotions or not speaker.emotions):
        raise InputError("A classifier chooses the emotion for a grounded speaker. Leave it out, or give no emotion.")
    wanted = speaker.resolve(emotions if classifier is None else "all")
    speaker.require_contrast(contrast)
    say = partial(speaker.caption, contrast=contrast)
    files = find_images([paths] if isinstance(paths, str | Path) else paths)
    real = {os.path.realpath(path) for path in files}

    def will_redo(row: CaptionRow) -> bool:
        return os.path.realpath(row.image) in real and row.emotion in wanted

    output = None if out is None else CaptionFile(Path(out), will_redo)
    done = set()
    if output is not None:
        _require_same_speaker(speaker, say, output)
        done = {(os.path.realpath(row.image), row.emotion) for row in output.rows}
    result, each = CaptionedFiles(), len(wanted) if classifier is None else 1
    batch: dict[Path, Image.Image] = {}

    def flush() -> None:
        rows = _rows(say, batch, wanted) if classifier is None else _predicted_rows(say, batch, classifier)
        rows = [row for row in rows if (os.path.realpath(row.image), row.emotion) not in done]
        batch.clear()
        if output is not None and rows:
            output.append(rows)
        result.rows += rows
        if on_row is not None:
            for row in rows:
                on_row(row)

    for path in tqdm(files, desc="Images", unit="image", leave=False, disable=None if output else True):
        known = sum((os.path.realpath(path), emotion) in done for emotion in wanted)
        result.resumed += min(known, each)
        if known < each:
            try:
                batch[path] = open_image(path)
            except InputError as error:
                result.skipped[path] = str(error)
        if len(batch) == BATCH_IMAGES or sum(image.width * image.height for image in batch.values()) > _BATCH_PIXELS:
            flush()
    flush()
    return result


def _rows(say: _Say, images: dict[Path, Image.Image], emotions: Sequence[str | None]) -> list[CaptionRow]:
    captions = say(list(images.values()), [name for name in emotions if name])
    paths = [path for path in images for _ in emotions]
    return [CaptionRow(str(path), item.emotion, item.text) for path, item in zip(paths, captions, strict=True)]


def _predicted_rows(say: _Say, images: dict[Path, Image.Image], classifier: ImageClassifier) -> list[CaptionRow]:
    likeliest = dict(zip(images, classifier.predict(list(images.values())).argmax(1), strict=True))
    rows: dict[Path, CaptionRow] = {}
    for emotion in set(likeliest.values()):
        group = {path: image for path, image in images.items() if likeliest[path] == emotion}
        rows |= dict(zip(group, _rows(say, group, [EMOTIONS[emotion]]), strict=True))
    return [rows[path] for path in images]


def _require_same_speaker(speaker: Speaker, say: _Say, output: CaptionFile) -> None:
    """Going on with another speaker would mix two systems in one file. A few captions, written again, tell."""
    if speaker.model.generation_config.do_sample or speaker.model.dtype != torch.float32:  # it cannot repeat itself
        return
    same = []
    for row in output.rows[:: max(1, len(output.rows) // _CHECKED_ROWS)][:_CHECKED_ROWS]:
        try:
            image = open_image(row.image)
        except InputError:
            continue
        fits = (row.emotion is None) == (not speaker.emotions)
        same.append(fits and say(image, row.emotion)[0].text == row.caption)
    if same and not any(same):
        raise InputError(f"{output.path} holds another speaker's captions. Choose another --out, or delete it.")
