"""Captions for many files: broken ones are skipped, and an output file is resumed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from tqdm.auto import tqdm

from artemis_hf.captioning.caption_file import CaptionFile, CaptionRow
from artemis_hf.captioning.classifier import ImageClassifier
from artemis_hf.captioning.speaker import BATCH_IMAGES, Speaker
from artemis_hf.data import find_images, open_image
from artemis_hf.errors import InputError

_BATCH_PIXELS = 100_000_000


@dataclass
class CaptionedFiles:
    """What `caption_files` did.

    Attributes:
        rows: The new captions.
        resumed: How many of the captions asked for were in the output file already.
        skipped: For each broken image, why it could not be read.
    """

    rows: list[CaptionRow] = field(default_factory=list)
    resumed: int = 0
    skipped: dict[Path, str] = field(default_factory=dict)


def caption_files(
    speaker: Speaker,
    paths: str | Path | Sequence[str | Path],
    emotions: str | Sequence[str] | None = None,
    *,
    classifier: ImageClassifier | None = None,
    out: str | Path | None = None,
    on_row: Callable[[CaptionRow], None] | None = None,
) -> CaptionedFiles:
    """Caption image files and every image in folders. A broken image is skipped.

    Args:
        speaker: The speaker that writes the captions.
        paths: One or more files and folders. Folders are searched at any depth.
        emotions: One emotion's name, a list of names, or `"all"`. Leave it out for a plain speaker, or with a
            `classifier`.
        classifier: Chooses each image's likeliest emotion, in place of `emotions`.
        out: A `.csv` or `.jsonl` file to add the captions to. What it already holds is not captioned again.
        on_row: A function to call with each new row, as soon as its batch is done.

    Raises:
        InputError: A path does not exist, or `out` holds a person's or another speaker's captions.

    Examples:
        ```python
        from artemis_hf.captioning import Speaker, caption_files

        done = caption_files(Speaker.load("runs/sat"), "paintings", "all", out="captions.csv")
        print(len(done.rows), done.skipped)
        ```
    """
    if classifier is not None and (emotions or not speaker.emotions):
        raise InputError("A classifier chooses the emotion for a grounded speaker. Leave it out, or give no emotion.")
    wanted = speaker.resolve(emotions if classifier is None else classifier.emotions.names)
    files = find_images([paths] if isinstance(paths, str | Path) else paths)
    output = None if out is None else CaptionFile(Path(out), partial(_say_again, speaker))
    result, each = CaptionedFiles(), len(wanted) if classifier is None else 1
    batch: dict[Path, Image.Image] = {}

    def flush() -> None:
        rows = _rows(speaker, batch, wanted) if classifier is None else _predicted_rows(speaker, batch, classifier)
        batch.clear()
        if output is not None:
            rows = output.append(rows)
        result.rows += rows
        if on_row is not None:
            for row in rows:
                on_row(row)

    for path in tqdm(files, desc="Images", unit="image", leave=False, disable=None if output else True):
        known = sum(CaptionRow(str(path), emotion, "").key in output.done for emotion in wanted) if output else 0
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


def _rows(speaker: Speaker, images: dict[Path, Image.Image], emotions: Sequence[str | None]) -> list[CaptionRow]:
    captions = speaker.caption(list(images.values()), [name for name in emotions if name])
    paths = [path for path in images for _ in emotions]
    return [CaptionRow(str(path), item.emotion, item.text) for path, item in zip(paths, captions, strict=True)]


def _predicted_rows(speaker: Speaker, images: dict[Path, Image.Image], classifier: ImageClassifier) -> list[CaptionRow]:
    likeliest = dict(zip(images, classifier.predict(list(images.values())).argmax(1), strict=True))
    rows: dict[Path, CaptionRow] = {}
    for emotion in set(likeliest.values()):
        group = {path: image for path, image in images.items() if likeliest[path] == emotion}
        rows |= dict(zip(group, _rows(speaker, group, [classifier.emotions.names[emotion]]), strict=True))
    return [rows[path] for path in images]


def _say_again(speaker: Speaker, row: CaptionRow) -> str | None:
    """What the speaker says for the row's image and emotion. None if the image is gone or the answer proves nothing."""
    if row.emotion not in (speaker.emotions or [None]):
        return ""
    try:
        caption = speaker.caption(row.image, row.emotion)[0].text if Path(row.image).is_file() else None
    except InputError:
        return None
    repeats_itself = not speaker.model.generation_config.do_sample and speaker.model.dtype == torch.float32
    return caption if repeats_itself or caption == row.caption else None
