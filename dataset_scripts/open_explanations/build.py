"""Download or draw the open pictures, and prepare the dataset that the shipped speaker learns from.

python dataset_scripts/open_explanations/build.py FOLDER

Pictures that are already in FOLDER/originals, as ID.jpg, are not downloaded again.
"""

import argparse
import csv
import json
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from random import Random
from urllib.request import Request, urlopen

from drawing import draw
from PIL import Image
from restyling import restyle

from artemis_hf.data import prepare
from artemis_hf.emotions import EMOTIONS

HERE = Path(__file__).parent
LONGEST_SIDE = 640
THUMBNAIL_SHARE = 0.5  # many collections hold only small, squashed copies


def read_rows(name: str) -> list[dict[str, str]]:
    with (HERE / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, header: Iterable[str], rows: Iterable[Iterable[str]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def fetch(url: str) -> bytes:
    with urlopen(Request(url, headers={"User-Agent": "artemis-hf"}), timeout=60) as answer:
        return answer.read()


def download(url: str, path: Path) -> None:
    """Two museums give a picture's address only through their catalogues."""
    if url.startswith("https://collectionapi.metmuseum.org/"):
        url = json.loads(fetch(url))["primaryImageSmall"]
    elif url.startswith("https://api.artic.edu/"):
        url = f"https://www.artic.edu/iiif/2/{json.loads(fetch(url))['data']['image_id']}/full/843,/0/default.jpg"
    picture = Image.open(BytesIO(fetch(url))).convert("RGB")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    picture.save(path.with_suffix(".partial"), "JPEG", quality=90)
    path.with_suffix(".partial").replace(path)


def make_picture(row: dict[str, str], originals: Path) -> Image.Image:
    """The picture as the speaker sees it in training."""
    if row["kind"] == "abstract":
        picture = draw(row["made_by"], row["id"])
    elif row["kind"] == "copy":
        picture = restyle(Image.open(originals / f"{row['made_from']}.jpg"), row["made_by"], row["id"])
    else:
        picture = Image.open(originals / f"{row['id']}.jpg").convert("RGB")
    random = Random(f"size of {row['id']}")
    side = random.choice((224, 256)) if random.random() < THUMBNAIL_SHARE else 512
    return picture.resize((side, side), Image.Resampling.LANCZOS)


def main(folder: Path) -> None:
    pictures = {row["id"]: row for row in read_rows("pictures.csv")}
    explained = read_rows("explanations.csv")
    originals, images = folder / "originals", folder / "images"
    originals.mkdir(parents=True, exist_ok=True)
    images.mkdir(exist_ok=True)
    for name, row in pictures.items():
        if row["image_url"] and not (originals / f"{name}.jpg").exists():
            print("Downloading", row["image_url"], flush=True)
            download(row["image_url"], originals / f"{name}.jpg")
    for row in explained:
        make_picture(pictures[row["id"]], originals).save(images / f"{row['id']}.jpg", quality=90)
    captions = write_rows(
        folder / "captions.csv",
        ["image", "emotion", "caption", "split"],
        (
            [f"{row['id']}.jpg", emotion, row[emotion], pictures[row["id"]]["split"]]
            for row in explained
            for emotion in EMOTIONS
        ),
    )
    print("Prepared", prepare([captions], images, out=folder / "open_explanations").folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
