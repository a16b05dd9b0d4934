import csv
import re
from collections import Counter, defaultdict

import pytest

from artemis_hf.data import PreparedDataset, open_image, prepare, write_gallery
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EMOTIONS, leaning
from artemis_hf.errors import InputError


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_official_formats(small_gallery):
    v1, contrastive = map(rows_of, small_gallery.csvs)
    assert [path.name for path in small_gallery.csvs] == ["artemis_dataset_release_v0.csv", "Contrastive.csv"]
    assert ",".join(v1[0]) == "art_style,painting,emotion,utterance,repetition"
    assert (
        ",".join(contrastive[0]) == "emotion,utterance,art_style,painting,anchor_art_style,anchor_painting,repetition"
    )
    assert {row["emotion"] for row in v1} == set(EMOTIONS)
    for rows in (v1, contrastive):
        counts = Counter(row["painting"] for row in rows)
        assert all(int(row["repetition"]) == counts[row["painting"]] for row in rows)
    images = {small_gallery.images / row["art_style"] / f"{row['painting']}.jpg" for row in v1}
    assert [open_image(path).size for path in images] == [(32, 32)] * 24


def test_captions_are_varied_and_name_the_subject(small_gallery):
    captions = defaultdict(set)
    for row in rows_of(small_gallery.csvs[0]):
        captions[row["painting"]].add(row["utterance"])
    for painting, texts in captions.items():
        subject = painting.split("_")[0].replace("-", " ")
        assert len(texts) >= 5
        assert all(subject in text and len(text.split()) >= 5 for text in texts)


def test_picks_look_like_their_anchor_and_feel_the_opposite(small_gallery):
    v1, contrastive = map(rows_of, small_gallery.csvs)
    for pick in contrastive:
        assert pick["painting"].split("_")[0] == pick["anchor_painting"].split("_")[0]
        votes = Counter(
            ARTEMIS_EMOTIONS.sentiment(row["emotion"]) for row in v1 if row["painting"] == pick["anchor_painting"]
        )
        assert {votes.most_common(1)[0][0], ARTEMIS_EMOTIONS.sentiment(pick["emotion"])} == {"positive", "negative"}


@pytest.mark.parametrize(("paintings", "extra"), [(3, ()), (24, ("c40",))])
def test_small_galleries_fill_the_splits(tmp_path, paintings, extra):
    gallery = write_gallery(tmp_path / "gallery", paintings=paintings, size=16)
    prepare(gallery.csvs, gallery.images, tmp_path / "out", strict=True, synthetic=True)
    dataset = PreparedDataset(tmp_path / "out")
    assert dataset.splits("full") == dataset.splits("combined") == ("train", "validation", "test", *extra)


def test_seed_decides_and_a_new_gallery_replaces_the_old(tmp_path):
    def write(seed):
        write_gallery(tmp_path, paintings=4, size=16, seed=seed)
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    first = write(0)
    mine = tmp_path / "images" / "mine.jpg"
    mine.write_bytes(b"mine")
    assert write(1).keys() - {mine} != first.keys()
    assert write(0) == first | {mine: b"mine"}


def test_refusals(tmp_path):
    (tmp_path / "Contrastive.csv").write_text("real")
    with pytest.raises(InputError, match="not a gallery made by artemis-hf"):
        write_gallery(tmp_path)
    with pytest.raises(InputError, match="2 or more paintings"):
        write_gallery(tmp_path / "new", paintings=0)


def test_every_emotion_is_explained_by_the_subject_and_the_sky_and_the_bias_stays(tmp_path, small_gallery):
    gallery = write_gallery(tmp_path, paintings=24, size=16, every_emotion=True)
    usual = defaultdict(Counter)
    for row in rows_of(small_gallery.csvs[0]):
        usual[row["painting"]][row["emotion"]] += 1
    reactions, skies = defaultdict(list), defaultdict(set)
    for row in rows_of(gallery.csvs[0]):
        _, subject, sky, _ = re.split("[-_]", row["painting"])
        reactions[row["painting"]].append(row["emotion"])
        skies[row["utterance"]].add((sky, row["emotion"]))
        assert subject in row["utterance"]
    assert reactions.keys() == usual.keys() and all(len(own) == 1 for own in skies.values())
    for painting, emotions in reactions.items():
        score = ARTEMIS_EMOTIONS.score([emotions.count(name) for name in EMOTIONS])
        assert set(emotions) == set(EMOTIONS)
        assert leaning(score) == ARTEMIS_EMOTIONS.sentiment(usual[painting].most_common(1)[0][0])
