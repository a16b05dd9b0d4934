import errno
import json
import shutil
from pathlib import Path

import pytest

from artemis_hf.data import PreparedDataset, prepare
from artemis_hf.errors import InputError


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def v1(files):
    files.paint("Pop/a", "Pop/b", "Pop/c")
    return files.v1(*(("Pop", name, "awe", name) for name in "abc"))


def test_order_of_rows_and_files_does_not_matter(small_gallery, tmp_path, capsys):
    csvs = [Path(shutil.copy(path, tmp_path)) for path in small_gallery.csvs]
    prepare(csvs, small_gallery.images, tmp_path / "out")
    before = contents(tmp_path / "out")
    for path in csvs:
        header, *rows = path.read_text().splitlines()
        path.write_text("\n".join([header, *reversed(rows)]))
    prepare(csvs[::-1], small_gallery.images, tmp_path / "out")
    assert contents(tmp_path / "out") == before
    assert capsys.readouterr().out == ""


def test_fingerprint_follows_rows_splits_and_images(files, v1):
    def fingerprint(*csvs, **options):
        files.prepare(*csvs, **options, overwrite=True)
        return PreparedDataset(files.out).fingerprint

    seen = [fingerprint(v1)]
    assert PreparedDataset(files.out.rename(files.folder / "moved")).fingerprint == seen[0] == fingerprint(v1)
    seen.append(fingerprint(v1, splits=files.table("s.csv", "painting,split", [(name, "test") for name in "abc"])))
    files.paint("Pop/a", size=(9, 9))
    seen.append(fingerprint(v1))
    seen.append(fingerprint(files.v1(*(("Pop", name, "awe", name.upper()) for name in "abc"))))
    both = (v1, files.contrastive(*(("Pop", name, "fear", "x", "Pop", "c") for name in "ab")))
    seen += [fingerprint(*both), fingerprint(*both, trim_combined=True)]
    assert len(set(seen)) == 6


def test_preparing_again_drops_our_old_files_and_keeps_the_users(files, v1):
    files.prepare(v1)
    theirs = {Path(name): name.encode() for name in ("notes.txt", "full-train-mine.parquet", "images/mine/a.jpg")}
    for name, content in theirs.items():
        (files.out / name).parent.mkdir(exist_ok=True)
        (files.out / name).write_bytes(content)
    smaller = files.v1(("Pop", "a", "fear", "new"))
    files.prepare(smaller)
    replaced = contents(files.out)
    shutil.rmtree(files.out)
    files.prepare(smaller)
    assert replaced == contents(files.out) | theirs


def test_full_disk_leaves_the_old_dataset(files, v1, monkeypatch):
    files.prepare(v1)
    before = contents(files.folder)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    for method in ("write_bytes", "write_text"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=r"Cannot write .*No space left"):
            patch.setattr(Path, method, full)
            files.prepare(v1, seed=1)
        assert contents(files.folder) == before


def test_refuses_a_folder_that_it_did_not_make(files, v1):
    files.out.mkdir()
    (files.out / "README.md").write_text("mine")
    with pytest.raises(InputError, match="not a dataset made by artemis-hf"):
        files.prepare(v1)
    assert contents(files.out) == {Path("README.md"): b"mine"}


def test_refuses_inputs_inside_the_output(files, v1):
    files.prepare(v1)
    inside = shutil.copy(v1, files.out)
    for csvs, images, splits in (
        ([inside], files.images, None),
        ([v1], files.out / "images", None),
        ([v1], files.images, inside),
    ):
        with pytest.raises(InputError, match="is inside"):
            prepare(csvs, images, files.out, splits=splits)


def test_synthetic_never_replaces_real(files, v1):
    for _ in range(2):
        assert "synthetic" in files.prepare(v1, synthetic=True).summary()
    assert "This dataset is synthetic" in (files.out / "README.md").read_text(encoding="utf-8")
    files.prepare(
        files.table("v1.csv", "art_style,painting,emotion,utterance,repetition", [("Pop", "a", "awe", "x", 1)])
    )
    card = (files.out / "README.md").read_text(encoding="utf-8")
    assert "synthetic" not in card.lower()
    assert all(term in card for term in ("non-commercial", "artemisdataset.org", "artemisdataset-v2.org", "CVPR"))
    with pytest.raises(InputError, match="holds a real dataset"):
        files.prepare(v1, synthetic=True)


def test_replaces_a_damaged_dataset_but_not_a_newer_one(files, v1):
    files.prepare(v1)
    (files.out / "artemis-dataset.json").write_text("{")
    with pytest.raises(InputError, match="never replaces"):
        files.prepare(v1, synthetic=True)
    assert files.prepare(v1).rows == 3
    (files.out / "artemis-dataset.json").write_text(json.dumps({"format_version": 4}))
    with pytest.raises(InputError, match="Upgrade artemis-hf"):
        files.prepare(v1)


@pytest.mark.parametrize("name", ["other.csv", "wikiart/v1.csv"])
def test_a_dataset_of_other_files_is_replaced_only_on_request(files, v1, name):
    files.prepare(v1)
    before, other = contents(files.out), files.table(name, "image,emotion,caption", [("a", "awe", "other")])
    with pytest.raises(InputError, match=r"made from other files, and 3 of its rows.*--overwrite"):
        files.prepare(other)
    assert contents(files.out) == before
    assert files.prepare(v1, other).rows == 4
    with pytest.raises(InputError, match="1 of its rows"):
        files.prepare(v1)
    assert files.prepare(other, overwrite=True).rows == 1


def test_moved_files_and_real_ones_replace_what_can_be_made_again(files, v1, small_gallery):
    prepare(small_gallery.csvs, small_gallery.images, files.out, synthetic=True)
    assert files.prepare(v1).rows == files.prepare(v1.rename(files.folder / "moved.csv")).rows == 3
