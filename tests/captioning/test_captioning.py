import csv
import json
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoProcessor

from artemis_hf.captioning import Speaker, caption_files
from artemis_hf.captioning.caption_file import CaptionFile, CaptionRow
from artemis_hf.data.captions import read_captions
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError


@pytest.fixture(scope="module")
def speaker(tiny):
    return Speaker.load(tiny.speaker("sat"))


@pytest.fixture
def photos(tiny, tmp_path):
    (tmp_path / "photos" / "more").mkdir(parents=True)
    for name, file in zip(["a.jpg", 'b, "é".JPG', "more/c.jpg"], tiny.files(), strict=False):
        shutil.copy(file, tmp_path / "photos" / name)
    (tmp_path / "photos" / "broken.jpg").write_bytes(tiny.files()[0].read_bytes()[:300])
    return tmp_path / "photos"


def test_captions_are_those_of_stock_transformers(tiny, speaker):
    model, processor = (
        AutoModel.from_pretrained(tiny.speaker("sat")),
        AutoProcessor.from_pretrained(tiny.speaker("sat")),
    )
    images = tiny.images(18)  # more than a batch
    expected = [
        (
            emotion,
            processor.decode(model.generate(**processor(images=image, text=emotion))[0], skip_special_tokens=True),
        )
        for image in images
        for emotion in ("fear", "awe")
    ]
    assert [(caption.emotion, caption.text) for caption in speaker.caption(images, ["Fear", "awe"])] == expected
    assert [caption.emotion for caption in speaker.caption(tiny.files()[0], "all")] == list(EMOTIONS)


@pytest.mark.parametrize(("name", "parts"), [("sat", 5), ("m2", 4), ("patch-m2", 9)])
def test_attention_has_a_row_for_each_word_and_a_box_for_each_part(tiny, name, parts):
    speaker = Speaker.load(tiny.speaker(name))
    together = speaker.caption(tiny.images(2), ["awe", "fear"], attention=True)
    for caption in together:
        assert " ".join(caption.attention.words).replace(" 's", "'s") == caption.text
        assert caption.attention.weights.shape == (len(caption.attention.words), parts)
        np.testing.assert_allclose(caption.attention.weights.sum(1), 1, atol=1e-5)
    (alone,) = speaker.caption(tiny.images(2)[1], "awe", attention=True)
    np.testing.assert_allclose(together[2].attention.weights, alone.attention.weights, atol=1e-4)
    np.testing.assert_allclose(together[2].attention.boxes, alone.attention.boxes, atol=1e-4)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_an_output_cut_anywhere_is_resumed_to_the_same_file(speaker, photos, tmp_path, suffix):
    out = tmp_path / f"captions.{suffix}"
    result = caption_files(speaker, photos, ["awe", "fear"], out=out)
    assert (len(result.rows), list(result.skipped)) == (6, [photos / "broken.jpg"])
    whole = out.read_bytes()
    with out.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file) if suffix == "csv" else map(json.loads, file))
    assert [list(row.values())[:4] for row in rows] == [
        [row.image, row.emotion, row.caption, "sat"] for row in result.rows
    ]
    for size in (0, 5, 30, len(whole) // 2, len(whole) - 1, len(whole)):
        out.write_bytes(whole[:size])
        again = caption_files(speaker, photos, ["awe", "fear"], out=out)
        assert len(again.rows) + again.resumed == 6
        assert read_captions(out, predicted=True).column("text") == [row.caption for row in result.rows]
    assert again.resumed == 6


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_replaced_picture_loses_its_old_rows(speaker, photos, tmp_path, suffix):
    out = tmp_path / f"captions.{suffix}"
    caption_files(speaker, photos, ["awe", "fear"], out=out)
    shutil.copy(photos / "more" / "c.jpg", photos / "a.jpg")
    again = caption_files(speaker, photos, "awe", out=out)
    assert (len(again.rows), again.resumed) == (1, 2)
    expected = speaker.caption(photos / "a.jpg", "awe") + speaker.caption(
        [*photos.glob("b,*"), photos / "a.jpg"], ["awe", "fear"]
    )
    assert read_captions(out, predicted=True).column("text") == [caption.text for caption in expected]


def test_a_predicted_emotion_is_recorded_and_not_predicted_again(tiny, photos, tmp_path):
    speaker, out = Speaker.load(tiny.speaker("vlm")), tmp_path / "captions.jsonl"
    caption_files(speaker, photos / "a.jpg", "all", out=out)
    assert [len(caption_files(speaker, photos, out=out).rows) for _ in range(2)] == [2, 0]
    predicted = [row for row in map(json.loads, out.read_text().splitlines()) if row["predicted"]]
    shares = speaker.predict_emotions([row["image"] for row in predicted])
    assert [row["emotion"] for row in predicted] == [EMOTIONS[index] for index in shares.argmax(1)]
    assert [row["probability"] for row in predicted] == pytest.approx(shares.max(1), abs=0.01) and len(predicted) == 3


def test_other_files_and_other_speakers_are_not_mixed_in(tiny, speaker, photos, tmp_path):
    for name, content in [
        ("a.csv", "name,price\nlamp,3\n"),
        ("b.csv", "my notes"),
        ("c.jsonl", '{"id": 1}\n'),
        ("d.jsonl", "[1]"),
        ("e.jsonl", '{"image": "a.jpg", "references": ["mine"]}'),
    ]:
        (tmp_path / name).write_text(content)
        with pytest.raises(InputError, match="not a captions file"):
            caption_files(speaker, photos, "awe", out=tmp_path / name)
        assert (tmp_path / name).read_text() == content
    caption_files(Speaker.load(tiny.speaker("nn")), photos, "anger", out=tmp_path / "nn.csv")
    with pytest.raises(InputError, match="another speaker's captions"):
        caption_files(speaker, photos, "anger", out=tmp_path / "nn.csv")
    with pytest.raises(InputError, match="another speaker's captions"):
        caption_files(
            Speaker.load(shutil.copytree(tiny.speaker("sat"), tmp_path / "nn")), photos, "fear", out=tmp_path / "nn.csv"
        )
    caption_files(speaker, photos, "fear", out=tmp_path / "nn.csv")
    assert read_captions(tmp_path / "nn.csv", predicted=True).column("model") == ["nn"] * 3 + ["sat"] * 3


def test_no_cell_starts_a_formula(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CaptionFile(tmp_path / "out.csv", "sat", "ab").add(
        [CaptionRow("=1+1.jpg", None, "@home", "-x")], {"=1+1.jpg": "0" * 64}
    )
    _, cells = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert cells[:4] == ["'=1+1.jpg", "", "'@home", "'-x"]
    assert CaptionFile(tmp_path / "out.csv", "sat", "ab").record("=1+1.jpg", None, "0" * 64)["caption"] == "@home"


def test_the_command(tiny, cli, speaker, photos):
    status, out, error = cli("caption", photos, "--model", tiny.speaker("sat"), "--emotion", "something_else", "--json")
    rows = [json.loads(line) for line in out.splitlines()]
    assert (status, len(rows)) == (0, 3)
    caption = speaker.caption(photos / "a.jpg", "something else")[0].text
    assert rows[0] == {"image": str(photos / "a.jpg"), "emotion": "something else", "caption": caption, "model": "sat"}
    assert "Skipped" in error and "broken.jpg" in error and "synthetic" in error
    assert (
        json.loads(cli("caption", photos / "a.jpg", "--model", tiny.speaker("sat-plain"), "--json")[1])["emotion"]
        is None
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_last_row_without_its_line_break_is_kept(speaker, photos, tmp_path, suffix):
    out = tmp_path / f"captions.{suffix}"
    first = caption_files(speaker, photos / "a.jpg", "awe", out=out).rows
    out.write_bytes(out.read_bytes().rstrip())
    second = caption_files(speaker, photos / "more", "awe", out=out).rows
    assert read_captions(out, predicted=True).column("text") == [row.caption for row in first + second]


def test_a_file_is_resumed_from_any_working_directory(speaker, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caption_files(speaker, "photos/a.jpg", "awe", out="here.csv")
    caption_files(speaker, "photos/a.jpg", "awe", out="results/there.csv")
    monkeypatch.chdir(photos)
    for out in ("../here.csv", "../results/there.csv"):
        again = caption_files(speaker, "a.jpg", "awe", out=out)
        assert (again.rows, again.resumed) == ([], 1)


@pytest.mark.parametrize("image", ["photos/a.jpg", "elsewhere.jpg"])
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_persons_annotations_are_left_as_they_are(speaker, photos, tmp_path, image, end):
    for name, content in [
        ("mine.csv", f"image,emotion,caption\r\n{image},awe,Written by a person.{end}"),
        ("mine.jsonl", json.dumps({"image": image, "emotion": "awe", "caption": "Written by a person."}) + end),
    ]:
        (tmp_path / name).write_bytes(content.encode())
        with pytest.raises(InputError, match="not a captions file"):
            caption_files(speaker, photos, "awe", out=tmp_path / name)
        assert (tmp_path / name).read_bytes() == content.encode()


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_two_runs_on_one_file_keep_each_others_rows(tmp_path, suffix):
    a, b, c = (CaptionRow(str(tmp_path / name), "awe", f"说 {name}") for name in "abc")
    first, second = (CaptionFile(tmp_path / f"all.{suffix}", "sat", "ab") for _ in range(2))
    hashes = {row.image: "0" * 64 for row in (a, b, c)}
    assert (first.add([a], hashes), second.add([a, b], hashes), first.add([c], hashes)) == ([a], [b], [c])
    assert read_captions(first.path, predicted=True).column("text") == ["说 a", "说 b", "说 c"]


def test_arrays_tensors_bytes_and_ids_mean_what_files_and_names_do(tiny, speaker):
    file, processor = tiny.files()[0], AutoProcessor.from_pretrained(tiny.speaker("sat"))
    pixels = np.array(tiny.images(1)[0])
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    expected, inputs = speaker.caption(file, "amusement"), processor(images=tiny.images(1)[0], text="amusement")
    images = (pixels, pixels / 255, tensor, tensor[None] / 255, file.read_bytes())
    for image, emotion in zip(images, (0, np.int64(0), torch.tensor(0), torch.tensor([0]), [0]), strict=True):
        assert speaker.caption(image, emotion) == expected
        given = processor(images=image, text=emotion)
        assert given["emotion_ids"].tolist() == [0]
        torch.testing.assert_close(given["pixel_values"], inputs["pixel_values"], atol=0.01, rtol=0)
    with pytest.raises(InputError, match="Unknown emotion 9"):
        speaker.caption(file, 9)


def test_a_dangling_link_is_one_skipped_file(tiny, cli, photos):
    (photos / "link.jpg").symlink_to("gone.jpg")
    status, out, error = cli("caption", photos, "--model", tiny.speaker("sat"), "--emotion", "awe")
    assert (status, len(out.splitlines())) == (0, 3) and "link.jpg" in error
