"""An exported dataset, as stock `datasets` and our own commands read it."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from datasets import Image, load_dataset
from huggingface_hub import DatasetCard

from artemis_hf.data import PreparedDataset, image_shards, open_image, prepare, write_gallery
from artemis_hf.data.image_store import share_images
from artemis_hf.errors import InputError
from artemis_hf.hub import export


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """One of its anchors has no annotation of its own."""
    folder = tmp_path_factory.mktemp("shards")
    gallery = write_gallery(folder / "gallery", paintings=24, size=32)
    first = next(gallery.images.rglob("*.jpg"))
    open_image(first).rotate(90).save(first.with_name("only-an-anchor.jpg"))
    style = first.parent.name
    (folder / "more.csv").write_text(
        "art_style,painting,emotion,utterance,anchor_art_style,anchor_painting\n"
        f"{style},{first.stem},fear,It looks cold,{style},only-an-anchor\n",
        encoding="utf-8",
    )
    return prepare([*gallery.csvs, folder / "more.csv"], gallery.images, folder / "paintings", synthetic=True).folder


@pytest.fixture(scope="module")
def exported(prepared):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(image_shards, "SHARD_BYTES", 15_000)
        patch.setattr(image_shards, "_GROUP_ROWS", 20)
        return export(prepared, prepared.with_name("upload"), repo_id="me/gallery")


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_image_bytes(rows):
    for name in {"image", "anchor_image"} & rows.features.keys():
        rows = rows.cast_column(name, Image(decode=False))

    def content(cell):
        if not isinstance(cell, dict):
            return cell
        return cell["bytes"] or Path(cell["path"]).read_bytes()

    return [{name: content(cell) for name, cell in row.items()} for row in rows]


@pytest.mark.parametrize("subset", [None, "full", "paintings"])
def test_stock_datasets_reads_and_streams_the_rows_of_the_prepared_folder(prepared, exported, subset):
    local = load_dataset(str(prepared), subset)
    for streaming in (False, True):
        loaded = load_dataset(str(exported), subset, streaming=streaming)
        assert list(loaded) == list(local)
        for split, rows in loaded.items():
            assert rows.features == local[split].features
            assert with_image_bytes(rows) == with_image_bytes(local[split])


def test_a_streamed_pair_has_both_its_images(exported):
    pair = next(iter(load_dataset(str(exported), "contrastive", split="train", streaming=True)))
    assert pair["image"].size == pair["anchor_image"].size == (32, 32)
    assert pair["image"].tobytes() != pair["anchor_image"].tobytes()
    assert next(iter(load_dataset(str(exported), "artemis", split="train", streaming=True)))["anchor_image"] is None


def test_images_are_in_shards_once_for_each_group(exported):
    assert not list(exported.rglob("*.jpg"))
    shards = sorted(exported.glob("data/*/train-*"))
    assert any(re.search("00001-of-", shard.name) for shard in shards)
    shard = next(exported.glob("data/artemis/train-00000-*"))
    images = [image["bytes"] for image in pq.ParquetFile(shard).read_row_group(0)["image"].to_pylist()]
    column = pq.ParquetFile(shard).schema.names.index("bytes")
    stored = pq.ParquetFile(shard).metadata.row_group(0).column(column).total_uncompressed_size
    assert stored < sum(map(len, images)) / 2 and len(set(images)) < len(images) / 3
    card = DatasetCard.load(exported / "README.md")
    assert 'load_dataset("me/gallery"' in card.text and "streaming=True" in card.text and "redownload" not in card.text


def test_our_commands_need_only_the_paintings_shards(prepared, exported, tiny, tmp_path):
    download = shutil.copytree(exported, tmp_path / "gallery", ignore=shutil.ignore_patterns("combined", "full"))
    data, before = PreparedDataset(download), files(download)
    assert files(data.folder) == {name: content for name, content in files(prepared).items() if name != "README.md"}
    assert data.fingerprint == PreparedDataset(prepared).fingerprint and data.folder.name == "gallery"
    assert (tiny.train("nn", tmp_path / "nn", dataset=download) / "model.safetensors").is_file()
    assert files(download) == before
    assert PreparedDataset(export(download, tmp_path / "again")).fingerprint == data.fingerprint


def change_an_image(folder):
    shard = next(folder.glob("data/paintings/train-00000-*"))
    rows = pq.read_table(shard).to_pylist()
    rows[0]["image"]["bytes"] += b"\0"
    pq.write_table(pq.read_table(shard).from_pylist(rows), shard)


def list_a_file_outside(folder):
    listed = json.loads((folder / "artemis-export.json").read_bytes())
    listed["files"]["../outside"] = hashlib.sha256(b"").hexdigest()
    (folder / "artemis-export.json").write_text(json.dumps(listed), encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: shutil.rmtree(folder / "data" / "images"), r"images-00000-of-00001-\w+\.parquet is missing"),
        (lambda folder: next(folder.glob("data/paintings/*")).write_text("version https://git-lfs"), "is damaged"),
        (lambda folder: next(folder.glob("full-train-*")).write_text(""), "has changed since it was exported"),
        (lambda folder: (folder / "artemis-export.json").write_text('{"format_version": 3}'), "Upgrade artemis-hf"),
        (change_an_image, r"The image images/.* has changed"),
        (list_a_file_outside, r"artemis-export\.json is damaged"),
    ],
)
def test_a_damaged_download_is_named_and_leaves_nothing_in_the_cache(exported, tmp_path, monkeypatch, damage, message):
    monkeypatch.setenv("ARTEMIS_HF_CACHE", str(tmp_path / "cache"))
    damage(folder := shutil.copytree(exported, tmp_path / "download"))
    with pytest.raises(InputError, match=message):
        PreparedDataset(folder)
    assert not list((tmp_path / "cache").rglob("*.jpg"))


def test_tags_that_version_0_1_stored_reach_neither_an_upload_nor_a_study(tmp_path, monkeypatch):
    gallery = write_gallery(tmp_path / "gallery", paintings=2, size=16)
    for path in gallery.images.rglob("*.jpg"):
        open_image(path).save(path, comment="Jane Example")
    with monkeypatch.context() as patch:
        patch.setattr("artemis_hf.data.images.strip_jpeg", bytes)
        old = PreparedDataset(prepare(gallery.csvs, gallery.images, tmp_path / "old").folder)
    names = old.paintings()["file_name"].to_pylist()
    share_images(names, old.folder, tmp_path / "study")
    download = PreparedDataset(export(old.folder, tmp_path / "upload"))
    for name in names:
        assert b"Jane" in (old.folder / name).read_bytes()
        for folder in (download.folder, tmp_path / "study"):
            assert b"Jane" not in (folder / name).read_bytes()
            assert open_image(folder / name).tobytes() == open_image(old.folder / name).tobytes()
