import csv
from random import Random

import pytest
from PIL import Image

from artemis_hf.data import PreparedDataset, prepare, write_gallery


class Files:
    """A user's files in a temporary folder."""

    def __init__(self, folder):
        self.folder, self.images, self.out = folder, folder / "wikiart", folder / "artemis_v2"

    def paint(self, *names, size=(12, 8)):
        """One image of its own colour per name; `.jpg` is added to names that have no other image extension."""
        for name in names:
            path = self.images / (name if name.lower().endswith((".png", ".webp", ".tif", ".jpg")) else f"{name}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", size, tuple(Random(name.encode(errors="replace")).randbytes(3))).save(path)

    def table(self, name, header, rows):
        with (self.folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header.split(","), *rows])
        return self.folder / name

    def v1(self, *rows):
        return self.table("v1.csv", "art_style,painting,emotion,utterance", rows)

    def contrastive(self, *rows):
        header = "art_style,painting,emotion,utterance,anchor_art_style,anchor_painting"
        return self.table("Contrastive.csv", header, rows)

    def prepare(self, *csvs, **options):
        return prepare(csvs, self.images, self.out, **options)

    def rows(self, subset="full"):
        dataset = PreparedDataset(self.out)
        rows = [row for split in dataset.splits(subset) for row in dataset.rows(subset, split).to_pylist()]
        return sorted(rows, key=lambda row: row["utterance"])

    def column(self, name):
        return [row[name] for row in self.rows()]

    def problems(self):
        with (self.out / "skipped.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture(scope="session")
def small_gallery(tmp_path_factory):
    return write_gallery(tmp_path_factory.mktemp("gallery"), paintings=24, size=32)
