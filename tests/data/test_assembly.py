import os
import sys

import pytest

from artemis_hf.data import PreparedDataset, prepare
from artemis_hf.errors import InputError


def test_rows_votes_and_pair_fields(files):
    files.paint("Pop/sun", "Pop/rain", "Pop/unannotated")
    v1 = files.v1(
        ("Pop", "sun", "Contentment", "a"),
        ("Pop", "sun", "contentment", "b"),
        ("Pop", "sun", "awe", "c"),
        ("Pop", "sun", "Something_Else", "d"),
    )
    contrastive = files.contrastive(
        ("Pop", "rain", "sadness", "e", "Pop", "sun"), ("Pop", "sun", "fear", "f", "Pop", "unannotated")
    )
    splits = files.table("splits.csv", "painting,split", [("sun", "train"), ("rain", "test")])
    report = files.prepare(contrastive, v1, splits=splits, strict=True)

    assert files.column("emotion") == [2, 2, 1, 8, 7, 6]
    assert files.column("sentiment") == ["positive"] * 3 + ["neither"] + ["negative"] * 2
    assert files.column("source") == ["artemis"] * 4 + ["contrastive"] * 2
    assert files.column("anchor_id") == [None] * 4 + ["Pop/sun", "Pop/unannotated"]
    assert files.column("anchor_emotion") == [None] * 4 + [2, None]
    assert files.column("anchor_score") == [None] * 4 + [3 / 4, None]
    anchors = [name and (files.out / name).read_bytes() for name in files.column("anchor_image_file_name")]
    assert anchors == [None] * 4 + [(files.images / f"Pop/{name}.jpg").read_bytes() for name in ("sun", "unannotated")]
    assert PreparedDataset(files.out).paintings().select(["painting_id", "emotion_counts", "score"]).to_pydict() == {
        "painting_id": ["Pop/rain", "Pop/sun"],
        "emotion_counts": [[0, 0, 0, 0, 0, 0, 0, 1, 0], [0, 1, 2, 0, 0, 0, 1, 0, 1]],
        "score": [-1, 2 / 5],
    }
    assert report.summary().splitlines() == [
        f"Prepared {files.out}: 6 rows on 2 paintings, 2 rows with anchors.",
        "  split           rows paintings",
        "  train              5         1",
        "  test               1         1",
        "Nothing was skipped.",
        "Test rows whose anchor is in train: 1 of the 1 with an anchor.",
        "Subset combined uses 4 of the 6 rows; --subset full uses all.",
    ]


def test_either_file_alone(files):
    files.paint("Pop/a", "Pop/b")
    files.prepare(files.v1(("Pop", "a", "awe", "x")))
    assert PreparedDataset(files.out).subsets == ("artemis", "full")
    files.prepare(files.contrastive(("Pop", "a", "awe", "x", "Pop", "b")))
    assert PreparedDataset(files.out).default_subset == "contrastive"


def test_preprocessed_file_keeps_split_source_and_spelling(files):
    files.paint("Pop/a", "Pop/b", "Pop/c")
    rows = [
        ("Pop", "a", "awe", "1 Grate!", "old", "val", "['great']", "great", "/x/y.jpg"),
        ("Pop", "b", "awe", "2", "old", "rest", "['two']", "two", "/x/y.jpg"),
        ("Pop", "b", "fear", "3", "new", "train", "['three']", "three", "/x/y.jpg"),
    ]
    header = "art_style,painting,emotion,utterance,version,split,tokens,utterance_spelled,image_file"
    files.prepare(files.table("pre.csv", header, rows), files.v1(("Pop", "c", "awe", "4"), ("Pop", "a", "awe", "5")))
    assert files.column("split") == ["validation", "c40", "c40", "train", "validation"]
    assert files.column("source") == ["artemis", "artemis", "contrastive", "artemis", "artemis"]
    assert files.column("utterance_spelled") == ["great", "two", "three", None, None]


def test_own_flat_folder(files):
    files.paint("dog.PNG", "2024/cat.webp")
    files.prepare(
        files.table("own.csv", "Image,Emotion,Caption", [(".\\dog.PNG", "awe", "NA"), ("cat", "fear", "null")])
    )
    assert [(row["painting_id"], row["art_style"], row["utterance"]) for row in files.rows()] == [
        ("dog", None, "NA"),
        ("cat", None, "null"),
    ]


def test_ids_are_nfc_whatever_the_files_use(files):
    files.paint("Pop/cafe\u0301")
    files.prepare(files.v1(("Pop", "cafe\u0301", "awe", "x"), ("Pop", "café", "awe", "y")))
    assert files.column("painting_id") == ["Pop/café"] * 2


@pytest.fixture
def flawed(files):
    files.paint("Pop/a")
    (files.images / "Pop/broken.jpg").write_bytes(b"nothing")
    v1 = files.v1(
        ("Pop", "a", "awe", "fine"),
        ("Pop", "broken", "awe", "x"),
        ("", "=1+1", "awe", "x"),
        ("Pop", "a", "joy", "x"),
        ("Pop", "a", "awe", " \u00a0"),
        ("Pop", "a", "awe", "x" * 10_001),
        ("Pop", "", "awe", "x"),
    )
    return v1, files.contrastive(("Pop", "a", "fear", "kept", "Pop", "broken"), ("Pop", "a", "fear", "too", "Pop", "z"))


def test_unusable_rows_are_skipped_counted_and_listed(files, flawed):
    report = files.prepare(*flawed)
    assert files.column("utterance") == ["fine", "kept", "too"]
    assert files.column("anchor_id") == [None, "Pop/broken", "Pop/z"]
    assert files.column("anchor_image_file_name") == [None] * 3
    assert (report.skipped_rows, report.skipped_paintings, report.rows_without_anchor_image) == (6, 2, 2)
    assert str(files.out / "skipped.csv") in report.summary()

    listed = files.problems()
    causes = ["not an image", "No image", "emotion 'joy'", "is empty", "limit", "name is empty", "not an", "No image"]
    assert all(cause in row["problem"] for cause, row in zip(causes, listed, strict=True))
    assert [row["line"] for row in listed] == list("34567823")
    assert [row["outcome"] == "skipped" for row in listed] == [True] * 6 + [False] * 2
    assert listed[1]["painting"] == "'=1+1"

    assert files.prepare(files.v1(("Pop", "a", "awe", "fine")), overwrite=True).skipped_file is None
    assert not (files.out / "skipped.csv").exists()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("Pop", "a", "joy", "x", "", ""), "Unknown emotion"),
        (("Pop", "z", "awe", "x", "", ""), "No image is named 'Pop/z'"),
        (("Pop", "broken", "awe", "x", "", ""), "not an image"),
        (("Pop", "a", "awe", "x", "Pop", "broken"), "not an image"),
    ],
)
def test_strict(files, flawed, row, cause):
    with pytest.raises(InputError, match=f"Contrastive.csv, line 3: .*{cause}.*without --strict"):
        files.prepare(files.contrastive(("Pop", "a", "awe", "fine", "", ""), row), strict=True)
    assert not files.out.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such file names")
def test_broken_image_with_an_undecodable_name_is_listed(files):
    files.paint("Pop/a")
    (files.images / os.fsdecode(b"Pop/caf\xe9.jpg")).touch()
    files.prepare(files.v1(("Pop", "a", "awe", "x"), ("Pop", "café", "awe", "y")))
    assert "café.jpg is not an image" in files.problems()[0]["problem"]


def test_wrong_image_folder(files):
    v1 = files.v1(("Pop", "a", "awe", "x"))
    with pytest.raises(InputError, match="wikiart is not a folder"):
        files.prepare(v1)
    files.images.mkdir()
    with pytest.raises(InputError, match="wikiart holds no images"):
        files.prepare(v1)
    files.paint("Pop/other")
    with pytest.raises(InputError, match=r"No painting of .*v1\.csv has an image in .*wikiart"):
        files.prepare(v1)


def test_files_that_would_be_misread_are_refused(files):
    files.paint("Pop/a")
    v1 = files.v1(("Pop", "a", "awe", "x"))
    with pytest.raises(InputError, match="repeats 1 annotations"):
        files.prepare(v1, v1)
    with pytest.raises(InputError, match="No annotation file"):
        files.prepare()
    with pytest.raises(InputError, match="a header but no rows"):
        files.prepare(files.v1())
    v1.write_text('painting,emotion,utterance\na,awe,"never closed\na,fear,a frame of 12"\n')
    with pytest.raises(InputError, match="line 2: the caption runs on"):
        files.prepare(v1)


def test_real_sample(real_data, tmp_path):
    sample = real_data / "artemis-sample"
    csvs = [sample / "artemis_dataset_release_v0.csv", sample / "Contrastive.csv"]
    report = prepare(csvs, sample / "wikiart", tmp_path / "out", splits=sample / "splits.csv", strict=True)
    assert (report.rows, report.rows_with_anchors, report.paintings) == (29_119, 3_508, 5_074)
    assert report.split_rows == {"train": 22_260, "validation": 1_331, "test": 3_137, "c40": 2_391}
    assert report.split_paintings == {"train": 4_181, "validation": 253, "test": 589, "c40": 51}
    dataset = PreparedDataset(tmp_path / "out")
    assert len(dataset.rows("contrastive", "c40")) == 100
    assert sum(abs(score) > 0.3 for score in dataset.paintings()["score"].to_pylist()) == 3_689


def test_a_path_may_repeat_the_style_beside_it(files):
    files.paint("Cubism/x")
    files.prepare(files.v1(("Cubism", "Cubism/x.jpg", "awe", "one"), ("Cubism", "x", "awe", "two")))
    assert files.column("painting_id") == ["Cubism/x", "Cubism/x"]


@pytest.mark.parametrize("label", ["fear", "Fear", "Something_Else"])
def test_a_row_inside_an_unclosed_quote_is_noticed(files, label):
    files.paint("a", "b")
    (path := files.folder / "mine.csv").write_text(f'painting,emotion,utterance\na,awe,"one\nb,{label},two"\n')
    with pytest.raises(InputError, match="runs on into the next rows"):
        files.prepare(path)
