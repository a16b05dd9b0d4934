import runpy
import sys
from pathlib import Path

import pytest
from datasets import load_dataset

from artemis_hf.data import ArtemisBuilder, prepare
from artemis_hf.errors import InputError


def build(cache, **options):
    builder = ArtemisBuilder(cache_dir=cache, **options)
    builder.download_and_prepare()
    return builder.as_dataset()


def plain(rows):
    return [{key: value.tobytes() if hasattr(value, "mode") else value for key, value in row.items()} for row in rows]


@pytest.mark.parametrize("subset", [None, "paintings"])
def test_builder_alone_gives_the_rows_of_a_prepared_folder(small_gallery, tmp_path, subset):
    options = {"csvs": small_gallery.csvs, "images": small_gallery.images, "seed": 5}
    prepare(out=tmp_path / "out", **options)
    expected = load_dataset(str(tmp_path / "out"), subset)
    built = build(tmp_path / "cache", config_name=subset, **options)
    assert list(built) == list(expected)
    assert built["test"].features == expected["test"].features
    assert plain(built["test"]) == plain(expected["test"])
    streamed = ArtemisBuilder(cache_dir=tmp_path / "other", config_name=subset, **options).as_streaming_dataset("test")
    assert plain(streamed) == plain(expected["test"])


def test_changed_files_are_built_again(files):
    for caption, size in (("old", (8, 8)), ("newer", (8, 8)), ("newer", (90, 9))):
        files.paint("a", size=size)
        row = build(files.folder / "cache", csvs=files.v1(("", "a", "awe", caption)), images=files.images)["train"][0]
        assert (row["utterance"], row["image"].size) == (caption, size)


def test_subset_without_rows(files):
    files.paint("a")
    with pytest.raises(InputError, match="artemis, full, paintings"):
        build(files.folder / "cache", config_name="combined", csvs=files.v1(("", "a", "awe", "x")), images=files.images)


def test_dataset_script(small_gallery, tmp_path, monkeypatch, capsys):
    script = Path(__file__).parents[2] / "dataset_scripts" / "build_artemis_v2.py"
    arguments = [script, *small_gallery.csvs, "--subset", "paintings", "--cache-dir", tmp_path, "--images"]
    monkeypatch.setattr(sys, "argv", [*map(str, arguments), str(small_gallery.images)])
    runpy.run_path(str(script), run_name="__main__")
    assert "num_rows: 19" in capsys.readouterr().out
    sys.argv[-1] = str(tmp_path / "absent")
    with pytest.raises(SystemExit, match="absent is not a folder"):
        runpy.run_path(str(script), run_name="__main__")
