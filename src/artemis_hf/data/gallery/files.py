"""Write the gallery as the authors release ArtEmis: two CSV files, and a folder of images for each style."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from pathlib import Path
from random import Random

from artemis_hf.data.gallery.scenes import Scene, every_reaction, first_reactions, plan_scenes, write_captions
from artemis_hf.data.image_store import carry_over
from artemis_hf.data.splits import C40_ANNOTATIONS
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_folder, require_own_folder

_V1, _CONTRASTIVE, _IMAGES = "artemis_dataset_release_v0.csv", "Contrastive.csv", "images"
_MARKER = "SYNTHETIC-GALLERY.txt"
_NOTICE = "artemis-hf painted these pictures and wrote these captions. Only their file formats are those of ArtEmis.\n"
_V1_HEADER = "art_style,painting,emotion,utterance,repetition"
_CONTRASTIVE_HEADER = "emotion,utterance,art_style,painting,anchor_art_style,anchor_painting,repetition"
_PAINTED = re.compile(r"Synthetic_\w+/[a-z]+-[a-z]+_[a-z]+-\d+\.jpg")
_VIEWERS, _PICKS = 5, 4
_VIEWERS_OF_EVERY_EMOTION = 14  # six of them follow the sky: a score of 5/14, which counts as biased

_Row = tuple[str | int, ...]


@dataclass(frozen=True)
class Gallery:
    """The files of a synthetic gallery, which are the first two arguments of `prepare`.

    Attributes:
        csvs: The annotation files of the first round and the contrastive round.
        images: The folder of pictures.
    """

    csvs: list[Path]
    images: Path


def write_gallery(
    folder: str | Path, *, paintings: int = 360, size: int = 128, seed: int = 0, every_emotion: bool = False
) -> Gallery:
    """Paint and annotate a synthetic gallery, in the file formats of ArtEmis.

    Args:
        folder: The folder to write. An earlier gallery there is replaced.
        paintings: How many pictures to paint. It is at least 2.
        size: The side of each square picture, from 16 to 2,048 pixels.
        seed: The seed of the pictures and their captions.
        every_emotion: Give each picture fourteen viewers, who explain all nine emotions. Otherwise it has five, as in
            ArtEmis. Either way, a few pictures get enough viewers for the split `c40`.
    """
    if paintings < 2 or not 16 <= size <= 2048:
        raise InputError(f"A gallery needs 2 or more paintings of 16 to 2,048 px, not {paintings} of {size} px.")
    folder = Path(folder)
    require_own_folder(folder, _MARKER, "a gallery")
    random = Random(seed)
    scenes = plan_scenes(paintings, random)
    if every_emotion:  # so that a small speaker can get all right: ResNet-18's features miss one colour in eight
        scenes = [replace(scene, names_colour=False) for scene in scenes]
    with atomic_folder(folder, replaces=()) as draft:
        (draft / _MARKER).write_text(_NOTICE, encoding="utf-8")
        _write_csv(draft / _V1, _V1_HEADER, _v1_rows(scenes, every_emotion, random))
        _write_csv(draft / _CONTRASTIVE, _CONTRASTIVE_HEADER, _contrastive_rows(scenes, random))
        for scene in scenes:
            style = draft / _IMAGES / scene.style
            style.mkdir(parents=True, exist_ok=True)
            scene.paint(size).save(style / f"{scene.name}.jpg", quality=92, subsampling=0)
        carry_over(folder / _IMAGES, draft / _IMAGES, _PAINTED)
    return Gallery([folder / _V1, folder / _CONTRASTIVE], folder / _IMAGES)


def _v1_rows(scenes: Sequence[Scene], every_emotion: bool, random: Random) -> Iterator[_Row]:
    react, usual = (every_reaction, _VIEWERS_OF_EVERY_EMOTION) if every_emotion else (first_reactions, _VIEWERS)
    # A few paintings go to C40, as long as three are left for the other splits.
    crowded = random.sample(scenes, max(0, min(2 + len(scenes) // 150, len(scenes) - 3)))
    for scene in scenes:
        viewers = C40_ANNOTATIONS + random.randrange(4) if scene in crowded else usual
        for emotion, caption in react(scene, viewers, random):
            yield scene.style, scene.name, emotion, caption, viewers


def _contrastive_rows(scenes: Sequence[Scene], random: Random) -> Iterator[_Row]:
    for _, twins in groupby(scenes, key=lambda scene: scene.number):
        for anchor, pick in permutations(twins, 2):
            for caption in write_captions(pick, pick.sky.emotion, _PICKS, random):
                yield pick.sky.emotion, caption, pick.style, pick.name, anchor.style, anchor.name, _PICKS


def _write_csv(path: Path, header: str, rows: Iterator[_Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])
