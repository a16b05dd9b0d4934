"""The speaker in the package and its data, as far as they can be checked without its base model."""

import csv
import json
from pathlib import Path

from huggingface_hub import ModelCard

from artemis_hf.captioning import default_speaker_path
from artemis_hf.captioning.records import load_record
from artemis_hf.emotions import EMOTIONS
from artemis_hf.training.checkpoints import learnt_from_artemis

FOLDER = Path(default_speaker_path())
DATA = Path(__file__).parents[2] / "dataset_scripts" / "open_explanations"


def rows_of(name):
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def test_it_is_small_and_its_card_names_its_base():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 10_000_000
    base = json.loads((FOLDER / "adapter_config.json").read_bytes())["base_model_name_or_path"]
    assert base == ModelCard.load(FOLDER / "README.md").data.base_model == "HuggingFaceTB/SmolVLM-500M-Instruct"


def test_it_learnt_from_the_open_training_pictures_alone():
    record = load_record(FOLDER)
    assert record.paintings.keys() == {name for name, row in rows_of("pictures.csv").items() if row["split"] == "train"}
    assert not learnt_from_artemis(vars(record))


def test_each_picture_is_explained_and_no_copy_crosses_a_split():
    pictures, explained = rows_of("pictures.csv"), rows_of("explanations.csv")
    assert explained.keys() == {name for name, row in pictures.items() if row["split"] != "test"}
    assert all(row[column].endswith(".") for row in explained.values() for column in ("description", *EMOTIONS))
    assert all(row["split"] == pictures[row["made_from"]]["split"] for row in pictures.values() if row["made_from"])
    assert all(row["licence"] and (row["image_url"] or row["made_by"]) for row in pictures.values())
