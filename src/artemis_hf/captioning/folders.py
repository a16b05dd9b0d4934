"""Captions for many files: broken ones are skipped, and an output file is resumed."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from PIL import Image
from tqdm.auto import tqdm

from artemis_hf.cache import files_digest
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
        emotions: One emotion's name, a list of names, or `"all"`. Leave it out for a plain speaker, with a
            `classifier`, or to let a speaker that `predicts_emotions` choose.
        classifier: Chooses each image's likeliest emotion, in place of `emotions`.
        out: A `.csv` or `.jsonl` file to add the captions to. What it already holds is not captioned again, unless
            the image has changed.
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
    predicting = classifier is not None or (not emotions and speaker.predicts_emotions)
    wanted = speaker.resolve(classifier.emotions.names if classifier else "all" if predicting else emotions)
    files = find_images([paths] if isinstance(paths, str | Path) else paths)
    output = None if out is None else CaptionFile(Path(out), speaker.name, speaker.digest()[:16])
    result, each = CaptionedFiles(), 1 if predicting else len(wanted)
    batch: dict[str, Image.Image] = {}
    hashes: dict[str, str] = {}

    def flush() -> None:
        rows = _rows(speaker, batch, emotions) if classifier is None else _classified_rows(speaker, batch, classifier)
        batch.clear()
        new = output.add(rows, hashes) if output and rows else rows
        result.rows += new
        result.resumed += len(rows) - len(new)
        if on_row is not None:
            for row in new:
                on_row(row)

    for path in tqdm(files, desc="Images", unit="image", leave=False, disable=None if output else True):
        if output and path.is_file() and os.access(path, os.R_OK):
            hashes[str(path)] = files_digest([path])
            known = filter(None, (output.record(path, emotion, hashes[str(path)]) for emotion in wanted))
            if sum(record["predicted"] or not predicting for record in known) >= each:
                result.resumed += each
                continue
        try:
            batch[str(path)] = open_image(path)
        except InputError as error:
            result.skipped[path] = str(error)
        if len(batch) == BATCH_IMAGES or sum(image.width * image.height for image in batch.values()) > _BATCH_PIXELS:
            flush()
    flush()
    return result


def _rows(speaker: Speaker, images: dict[str, Image.Image], emotions: str | Sequence[str] | None) -> list[CaptionRow]:
    captions = speaker.caption(list(images.values()), emotions)
    paths = [path for path in images for _ in range(len(captions) // len(images))]
    return [
        CaptionRow(path, caption.emotion, caption.text, speaker.name, caption.probabilities)
        for path, caption in zip(paths, captions, strict=True)
    ]


def _classified_rows(speaker: Speaker, images: dict[str, Image.Image], classifier: ImageClassifier) -> list[CaptionRow]:
    names = [str(name) for name in speaker.resolve(classifier.emotions.names)]
    predicted = zip(images, classifier.predict(list(images.values())).tolist(), strict=True)
    shares = {path: dict(zip(names, row, strict=True)) for path, row in predicted}
    likeliest = {path: max(names, key=shares[path].__getitem__) for path in images}
    rows: dict[str, CaptionRow] = {}
    for emotion in set(likeliest.values()):
        group = {path: image for path, image in images.items() if likeliest[path] == emotion}
        rows |= {row.image: replace(row, probabilities=shares[row.image]) for row in _rows(speaker, group, emotion)}
    return [rows[path] for path in images]
