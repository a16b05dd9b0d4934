"""`prepare` on other people's layouts, emotions and languages."""

import json
import shutil

import datasets
import pytest
from huggingface_hub import DatasetCard

from artemis_hf.data import PreparedDataset, open_image, prepare
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError

OWN = "wonder:positive,calm:positive,unease:negative,boredom"
ONE, TWO = {"emotion": "awe", "caption": '"Wow" I said'}, {"emotion": "fear", "caption": "two"}
PAIRS = (("a", ONE), ("b", TWO))
LAYOUTS = {
    "affection.csv": 'workerid,utterance,emotion,image_name\nw,"""Wow"" I said",awe,a.jpg\nw,two,fear,b.jpg',
    "by-id.csv": 'image_id,emotion,utterance\nin/a.jpg,awe,"""Wow"" I said"\nin/b.jpg,fear,two',
    "titles.csv": 'painting,file_name,emotion,caption\nMona Lisa,a.jpg,awe,"""Wow"" I said"\nb,b.jpg,fear,two',
    "style-beside-path.csv": 'image,style,emotion,text\nin/a.jpg,Pop,awe,"""Wow"" I said"\nin/b.jpg,Pop,fear,two',
    "style-is-no-folder.csv": 'image,style,emotion,text\na.jpg,Pop,awe,"""Wow"" I said"\nb.jpg,Pop,fear,two',
    "unquoted.tsv": 'image\temotion\tcaption\na\tawe\t"Wow" I said\nb\tfear\ttwo',
    "wide.csv": 'image,emotion,caption_1,caption_2\na,awe,,"""Wow"" I said"\nb,fear,[\'two\'],',
    "catalogue.csv": 'id,ref,image,emotion,caption\n1,x9,a,awe,"""Wow"" I said"\n2,x7,b,fear,two',
    "lists.json": json.dumps([{"image": a, "emotions": [b["emotion"]], "captions": [b["caption"]]} for a, b in PAIRS]),
    "lines.jsonl": json.dumps({"image": "a", **ONE}) + "\n" + json.dumps({"Image": "b", **TWO}),
    "dictionary.json": json.dumps({"a.jpg": [ONE], "b.jpg": TWO}),
    "coco.json": json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
            "annotations": [{"id": 2, "image_id": 1, **ONE}, {"id": 1, "image_id": 2, **TWO}],
        }
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(files, name):
    files.paint("in/a", "in/b")
    (files.folder / name).write_text(LAYOUTS[name])
    report = files.prepare(files.folder / name, strict=True)
    rows = [(row["painting_id"][-1], row["emotion"], row["utterance"]) for row in files.rows()]
    assert rows == [("a", 1, '"Wow" I said'), ("b", 6, "two")]
    assert f"{name}: image from" in report.summary()


@pytest.mark.parametrize(("style", "anchor"), [("", "nan"), ("nan", "nan"), ("", "None"), ("NA", "")])
def test_the_combined_files_v1_rows_have_no_anchor(files, style, anchor):
    files.paint("Pop/a", "Pop/nan")
    rows = [("Pop", "a", "awe", "1", style, anchor), ("Pop", "a", "fear", "2", "Pop", "nan")]
    files.prepare(files.contrastive(*rows), strict=True)
    assert files.column("source") == ["artemis", "contrastive"]
    assert files.column("anchor_id") == [None, "Pop/nan"]


def test_emotions_belong_to_the_dataset(files):
    files.paint("a")
    labels = ["Wonder", "calm", "calm", "unease", "boredom", "awe"]
    table = files.table("own.csv", "image,emotion,caption", [("a", label, str(n)) for n, label in enumerate(labels)])
    assert "Unknown emotion 'Wonder'" in files.prepare(table).first_problem
    assert PreparedDataset(files.out).emotions == ARTEMIS_EMOTIONS
    assert files.prepare(table, emotions=OWN).skipped_rows == 1
    dataset = PreparedDataset(files.out)
    assert dataset.emotions.sentiments == ("positive", "positive", "negative", "neither")
    assert files.column("sentiment") == ["positive"] * 3 + ["negative", "neither"]
    assert dataset.paintings().select(["emotion_counts", "score"]).to_pylist() == [
        {"emotion_counts": [1, 2, 1, 1], "score": (3 - 1) / 5}
    ]
    loaded = datasets.load_dataset(str(files.out), split="train", cache_dir=files.folder / "cache")
    assert loaded.features["emotion"].names == ["wonder", "calm", "unease", "boredom"]


@pytest.mark.parametrize(
    ("given", "cause"), [("a,A", "twice"), ("a:good", "unknown sentiment"), ("a,,b", "empty"), ("all,a", "cannot be")]
)
def test_bad_emotion_sets(given, cause):
    with pytest.raises(InputError, match=cause):
        EmotionSet.of(given)


def test_languages_are_kept_and_selected(files):
    files.paint("a", "b", "c")
    spoken = {"english": "calm", "Chinese": "安静"}
    rows = [(name, "awe", text, language) for name in "abc" for language, text in spoken.items() for _ in range(25)]
    table = files.table("own.csv", "image,emotion,caption,language", rows)
    report = files.prepare(table)
    assert report.languages == {"Chinese": 75, "english": 75}
    assert "c40" not in report.split_rows  # 50 annotations each, but 25 in a language
    whole, chinese = PreparedDataset(files.out), PreparedDataset(files.out, "zh-CN")
    assert (whole.language, chinese.languages) == (None, ("Chinese",))
    assert set(chinese.rows(None, "test")["utterance"].to_pylist()) == {"安静"}
    assert whole.fingerprint != chinese.fingerprint
    with pytest.raises(InputError, match=r"no captions in 'ar'.*Chinese, english"):
        PreparedDataset(files.out, "ar")
    assert files.prepare(table, language="eng").languages == {"english": 75}
    assert files.prepare(files.v1(("", "a", "awe", "calma")), language="es", overwrite=True).languages == {"es": 1}
    assert PreparedDataset(files.out).language == "es"


def test_identical_images_share_a_split(files):
    files.paint(*"abcdef")
    for name in "abcdef":
        shutil.copy(files.images / f"{name}.jpg", files.images / f"{name} copy.jpg")
    names = [f"{name}{end}" for name in "abcdef" for end in ("", " copy")]
    files.prepare(files.table("own.csv", "image,emotion,caption", [(name, "awe", name) for name in names]))
    splits = files.column("split")
    assert splits[::2] == splits[1::2] and len(set(splits)) == 3
    rows = [("a", "awe", "1", "test"), ("a copy", "awe", "2", ""), ("b", "awe", "3", "test")]
    report = files.prepare(
        files.table("own.csv", "image,emotion,caption,split", [*rows, ("b copy", "awe", "4", "val")])
    )
    assert files.column("split") == ["test", "test", "test", "validation"]
    assert "Identical images that your splits part: 1" in report.summary()


def test_a_folder_with_only_a_placeholder_is_empty(files):
    files.paint("a")
    files.out.mkdir()
    for name in (".gitkeep", ".DS_Store"):
        (files.out / name).touch()
    assert files.prepare(files.v1(("", "a", "awe", "x"))).rows == 1
    assert (files.out / ".gitkeep").exists()


@pytest.fixture
def image_folder(files):
    """As `datasets` lays one out: each split has its own table, and counts its pictures from 0."""
    files.paint("train/0.png", "train/1.png", "test/0.png")
    header, rows = "file_name,emotion,text", [("0.png", "awe", "same"), ("1.png", "awe", "one")]
    return [files.table(f"wikiart/{split}/metadata.csv", header, rows) for split in ("train", "test")]


@pytest.mark.parametrize("roots", [["."], ["train", "test"], ["test", "train"]])
def test_a_table_means_the_pictures_in_its_own_folder(files, image_folder, roots):
    report = prepare(image_folder, [files.images / root for root in roots], files.out)
    rows = {row["painting_id"]: open_image(files.out / row["file_name"]).getpixel((0, 0)) for row in files.rows()}
    assert rows.keys() == {"train/0.png", "test/0.png", "1"}
    for name in ("train/0.png", "test/0.png"):
        assert rows[name] == pytest.approx(open_image(files.images / name).getpixel((0, 0)), abs=3)
    assert report.rows == 3 and "another table's" in report.first_problem


@pytest.mark.parametrize("anchor", ["NA.jpg", "NA"])
def test_an_anchor_may_be_named_like_a_missing_value(files, anchor):
    files.paint("a", "NA")
    files.prepare(files.contrastive(("", "a", "awe", "1", "", anchor), ("", "a", "awe", "2", "", "nan")), strict=True)
    assert files.column("anchor_id") == ["NA", None]


def test_own_data_has_neither_the_terms_nor_the_c40_of_artemis(files):
    files.paint("Cubism/a")
    rows = [("Cubism", "a", "awe", str(number)) for number in range(41)]
    for header, is_artemis in (("style,image,emotion,caption", False), ("art_style,painting,emotion,utterance", True)):
        report = files.prepare(files.table("mine.csv", header, rows))
        card = DatasetCard.load(files.out / "README.md")
        assert list(report.split_rows) == ["c40" if is_artemis else "train"]
        assert PreparedDataset(files.out).from_artemis == is_artemis
        assert (card.data.license == "other") == ("non-commercial" in card.text) == is_artemis
        assert 'load_dataset("./artemis_v2")' in card.text


@pytest.mark.parametrize(("picks", "default"), [(4, "full"), (5, "combined")])
def test_combined_is_the_default_only_where_it_keeps_half_of_the_first_round(files, picks, default):
    files.paint("a", "b")
    first = files.v1(*(("", "a", "awe", str(number)) for number in range(10)))
    files.prepare(first, files.contrastive(*(("", "b", "fear", str(number), "", "a") for number in range(picks))))
    assert PreparedDataset(files.out).default_subset == default
    loaded = datasets.load_dataset(str(files.out), split="train", cache_dir=files.folder / "cache")
    assert loaded.config_name == default


def test_the_command_takes_columns_and_an_encoding(files, cli, monkeypatch):
    files.paint("a")
    monkeypatch.chdir(files.folder)
    (files.folder / "mine.csv").write_bytes("Bild;Warum\na;Grün\n".encode("cp850"))
    arguments = [
        "mine.csv",
        "--images",
        "wikiart",
        "--encoding",
        "cp850",
        "--column=image=Bild",
        "--column=caption=Warum",
    ]
    assert "--column emotion=NAME" in cli("prepare", *arguments)[2]
    assert "Prepared ./artemis_v2:" in cli("prepare", *arguments, "--emotions", "description")[1]
    assert files.column("utterance") == ["Grün"]
