"""`prepare` on other people's layouts, emotions and languages."""

import json
import shutil

import datasets
import pytest

from artemis_hf.data import PreparedDataset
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
    assert files.prepare(files.v1(("", "a", "awe", "calma")), language="es").languages == {"es": 1}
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
