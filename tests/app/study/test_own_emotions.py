import re

import pytest
from small_studies import answer, make_study, sentence

from artemis_hf.contrast import build_index
from artemis_hf.data import PreparedDataset, prepare
from artemis_hf.errors import InputError
from artemis_hf.studies import Study, export_study, study_status
from artemis_hf.workflows import start_contrast

EMOTIONS = "wonder:positive,calm:positive,unease:negative,boredom"


def test_a_study_offers_counts_and_exports_its_own_emotions(serve, client, cli, tmp_path):
    make_study(tmp_path)
    cli("collect", "label", tmp_path / "pictures", "--emotions", EMOTIONS, "--out", tmp_path / "first")
    serve(study := Study(tmp_path / "first"))
    ann = client("ann")
    assert "<strong>wonder</strong>" in ann.post("/work/me/consent", data={"version": 0, "agree": "true"}).text
    page = ann.post("/work/me/instructions").text
    assert re.findall(r'name="emotion" value="(\w+)"', page) == ["wonder", "calm", "unease", "boredom"]
    form = {"token": study.lease("ann").token, "explanation": sentence()}
    assert ann.post("/work/me/answer", data=form | {"emotion": "fear"}).status_code == 422
    assert "Saved." in ann.post("/work/me/answer", data=form | {"emotion": "unease"}).text
    for emotion in ["calm"] * 23 + ["boredom"]:
        answer(study, "ann", emotion=emotion)
    assert study_status(study)["sentiments"] == {"positive": 23, "negative": 1, "neither": 1}
    assert "92.0% positive" in ann.get("/review").text and "unease" in ann.get("/review/answers").text
    export_study(study, tmp_path / "v1.csv", unreviewed=True)
    prepare([tmp_path / "v1.csv"], tmp_path / "pictures", tmp_path / "data", emotions=EMOTIONS, strict=True)
    assert PreparedDataset(tmp_path / "data").emotions == study.settings.emotions


def test_a_contrastive_round_follows_its_datasets_emotions(tiny, tmp_path):
    def second_round(emotions):
        prepare([tmp_path / "v1.csv"], tmp_path / "pictures", tmp_path / "data", emotions=emotions)
        build_index(tmp_path / "data", tmp_path / "index", encoder=tiny.vit, duplicate_similarity=1, float32=True)
        return start_contrast(tmp_path / "index", tmp_path / "second")

    (tmp_path / "pictures").mkdir()
    for number, image in enumerate(tiny.images(8)):
        image.save(tmp_path / "pictures" / f"{number}.png")
    rows = [f"{number}.png,{'unease' if number < 2 else 'calm'},{sentence()}" for number in range(8)]
    (tmp_path / "v1.csv").write_text("\n".join(["painting,emotion,utterance", *rows]))
    with pytest.raises(InputError, match="no negative emotion"):
        second_round("calm:positive,unease")
    study = second_round(EMOTIONS)
    offered = {(*task.votes, task.emotions) for task in (answer(study, "ann") for _ in range(8))}
    assert offered == {("calm", ("unease",)), ("unease", ("wonder", "calm"))}
    balance = study_status(study)["balance"]
    assert (balance[0]["positive"], balance[-1]["positive"]) == (6 / 8, 8 / 16)
