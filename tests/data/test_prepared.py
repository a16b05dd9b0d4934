"""`format_v1` is frozen: every later version must keep opening it, so it is never regenerated."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from artemis_hf.data import PreparedDataset, open_image
from artemis_hf.errors import InputError

FROZEN = Path(__file__).parent / "format_v1"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FROZEN, tmp_path / "copy")


def test_format_1_opens():
    dataset = PreparedDataset(FROZEN)
    assert dataset.subsets == ("combined", "artemis", "contrastive", "full")
    assert (dataset.default_subset, dataset.synthetic) == ("combined", True)
    assert dataset.splits("full") == ("train", "test")
    assert dataset.usage_note("artemis") == "Subset artemis uses 3 of the 4 rows; --subset full uses all."
    assert dataset.usage_note("full") == "Subset full uses all 4 rows."
    assert dataset.rows(None, "test") == dataset.rows("combined", "test")
    assert dataset.rows("full", "test").select(["painting_id", "emotion", "source", "anchor_id"]).to_pydict() == {
        "painting_id": ["Synthetic/night", "Synthetic/night"],
        "emotion": [1, 6],
        "source": ["artemis", "contrastive"],
        "anchor_id": [None, "Synthetic/day"],
    }
    assert dataset.paintings()["painting_id"].to_pylist() == ["Synthetic/day", "Synthetic/night"]
    (day,) = dataset.paintings("train").to_pylist()
    assert (day["emotion_counts"], day["score"]) == ([0, 0, 2, 0, 0, 0, 0, 0, 0], 1)
    assert hashlib.sha256((FROZEN / day["file_name"]).read_bytes()).hexdigest() == day["image_sha256"]
    assert open_image(FROZEN / day["file_name"]).size == (8, 8)


def test_wrong_choices_list_the_right_ones():
    dataset = PreparedDataset(FROZEN)
    with pytest.raises(InputError, match="Choose one of: combined, artemis, contrastive, full"):
        dataset.rows("paintings", "train")
    with pytest.raises(InputError, match=r"no split 'train' in subset contrastive\. Choose one of: test"):
        dataset.rows("contrastive", "train")
    with pytest.raises(InputError, match="Choose one of: train, test"):
        dataset.paintings("c40")


def test_missing_and_foreign_folders(tmp_path):
    with pytest.raises(InputError, match=r"does not exist.*artemis-hf prepare.*artemis-hf quickstart"):
        PreparedDataset(tmp_path / "absent")
    with pytest.raises(InputError, match="not a dataset prepared by artemis-hf"):
        PreparedDataset(tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 4, "shards": None}, "in format 4.*Upgrade"),
        ({"format_version": "one"}, "is damaged"),
        ({"shards": {}}, "is damaged"),
        ({"shards": []}, "is damaged"),
    ],
)
def test_manifest_that_cannot_be_used(copy, change, cause):
    manifest = copy / "artemis-dataset.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        PreparedDataset(copy)


def test_damaged_rows(copy):
    (shard,) = copy.glob("full-train-*.parquet")
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"has changed since it was prepared.*prepare` again"):
        PreparedDataset(copy).rows("full", "train")
    shard.unlink()
    with pytest.raises(InputError, match=r"parquet is missing"):
        PreparedDataset(copy)


def test_reading_imports_neither_torch_nor_datasets():
    code = (
        "import sys; from artemis_hf.data import PreparedDataset; PreparedDataset(sys.argv[1]).rows(None, 'test');"
        "assert not {'torch', 'datasets'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, FROZEN], check=True)
