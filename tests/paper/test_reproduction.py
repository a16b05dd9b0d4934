import json
import logging
import shutil
import statistics

import pytest
from launching import in_two_processes

from artemis_hf.cache import cache_dir
from artemis_hf.captioning.records import load_record
from artemis_hf.data import prepare
from artemis_hf.errors import InputError
from artemis_hf.paper.report import table_text
from artemis_hf.reports import charts
from artemis_hf.workflows import reproduce


def options(tiny, out):
    settings = {"epochs": 1, "min_steps": 0, "precision": "float32", "trackers": [], "generation.max_new_tokens": 6}
    for name in ("sat", "m2", "patch-m2", "nn"):
        own = tiny.settings(name)
        for section in own.keys() & {"encoder", "region_encoder"}:
            settings[f"{name}.{section}"] = {"image_size": 32} | own[section]
        settings |= {f"{name}.config.{key}": value for key, value in own.get("config", {}).items() if "size" in key}
    settings |= {"sat.epochs": 6, "sat.learning_rate": 0.02}  # enough for seeds to differ
    return {"dataset": tiny.dataset, "budget": "small", "settings": settings, "out": out}


@pytest.fixture(scope="module", autouse=True)
def few_charts():
    """Twenty evaluations would draw the same kinds of chart, which takes most of their time. Two of them do."""
    publish = charts.publish

    def publish_some(paint, pdf):
        wanted = pdf.parts[-4:-1] in [("seed-2021", "scores", name) for name in ("combined", "c40-per-emotion")]
        return publish(paint, pdf) if wanted or "scores" not in pdf.parts else ""

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(charts, "publish", publish_some)
        yield


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduction")
    return folder, reproduce(**options(tiny, folder), seeds=2)


def scores(folder, seed, scoring, name):
    models = json.loads((folder / f"seed-{seed}" / "scores" / scoring / "scores.json").read_text())["models"]
    return next(row["scores"] for row in models if row["name"] == name)


def cells(summary, table, name, source):
    return next(row["cells"] for row in summary["tables"][table] if (row["name"], row["source"]) == (name, source))


def test_a_cell_is_the_mean_and_spread_of_its_own_evaluations(finished):
    folder, summary = finished
    for table, name, source, scoring, model in [
        ("table_2", "nn", "authors", "combined-paper-nn", "nn-combined"),
        ("table_2", "patch-m2", "authors", "combined-paper-m2", "patch-m2-combined"),
        ("table_2", "sat", "default", "combined", "sat-combined"),
        ("table_3_per_emotion", "contrastive", "authors", "c40-per-emotion", "sat-contrastive"),
    ]:
        values = [scores(folder, seed, scoring, model)["rouge_l"] for seed in (2021, 2022)]
        cell = cells(summary, table, name, source)["rouge_l"]
        assert (cell["mean"], cell["spread"]) == pytest.approx((sum(values) / 2, statistics.stdev(values)))
    assert cells(summary, "table_2", "sat", "default")["rouge_l"]["spread"] > 0
    assert summary["captions"]["combined"] == summary["captions"]["artemis"] > summary["captions"]["contrastive"]


def test_the_lead_is_worked_out_as_the_paper_did(finished):
    folder, summary = finished
    published = [cells(summary, "table_2", name, "published") for name in ("sat", "nn")]
    for key, lead in cells(summary, "lead", "combined", "published").items():
        assert 1 - published[1][key]["mean"] / published[0][key]["mean"] == pytest.approx(lead["mean"], abs=0.005)
    sat, nn = (scores(folder, 2021, "artemis", f"{name}-artemis")["rouge_l"] for name in ("sat", "nn"))
    assert cells(summary, "lead", "artemis", "default")["rouge_l"]["values"][0] == pytest.approx((sat - nn) / sat)


def test_the_report_has_every_part_or_says_why_not(finished):
    folder, summary = finished
    page = (folder / "report.html").read_text()
    for text in ("Table 2", "Table 3", "Figure 4", "Figure 6", "Figure 7", "0.628", " ± ", "Synthetic gallery"):
        assert text in page
    assert "The GoEmotions figures are left out" in page and "Do not expect the published figures" in page
    assert "sat & published & 0.628 &" in (folder / "table_2.tex").read_text() and (folder / "per-emotion.pdf").exists()
    assert json.loads((folder / "results.json").read_text()) == summary
    assert table_text("lead", summary["tables"]["lead"])[1][:4] == ["artemis", "published", "28%", "29%"]


def test_only_what_is_missing_runs_again(tiny, finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "again")
    shutil.rmtree(folder / "seed-2022" / "nn-artemis")

    def times():
        return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("seed-2022/**/[ts][rc]*.json")}

    before = times()
    assert reproduce(**options(tiny, folder), seeds=2)["tables"] == finished[1]["tables"]
    assert {name for name, time in times().items() if before.get(name) != time} == {
        "nn-artemis",
        "artemis",
        "artemis-paper-m2",
    }


def test_scores_with_the_contrast_rows_of_version_0_1_open(tiny, finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "old")
    for path in folder.glob("seed-*/scores/*/scores.json"):
        summary = json.loads(path.read_text())
        plain = [row | {"contrast": 0} for row in summary["models"]]
        steered = [row | {"name": f"{row['name']}, contrast 0.5", "contrast": 0.5, "scores": {}} for row in plain]
        path.write_text(json.dumps(summary | {"models": plain + steered}))
    assert reproduce(**options(tiny, folder), seeds=2)["tables"] == finished[1]["tables"]


def test_an_interrupted_speaker_with_other_settings_needs_overwrite(tiny, finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "again")
    speaker = folder / "seed-2021" / "sat-contrastive"
    shutil.rmtree(speaker)
    tiny.train("sat", speaker, {"max_steps": 1})
    (speaker / "training.json").unlink()
    with pytest.raises(InputError, match="--overwrite"):
        reproduce(**options(tiny, folder))
    assert (speaker / "checkpoint" / "state.pt").exists()
    reproduce(**options(tiny, folder), overwrite=True)
    assert scores(folder, 2021, "c40", speaker.name) == scores(finished[0], 2021, "c40", speaker.name)


def test_a_dry_run_gives_the_plan_and_writes_nothing(tiny, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "artemis_hf"):
        assert reproduce(tiny.dataset, budget="paper", seeds=3, dry_run=True, out=tmp_path / "out") is None
    assert "55 of 55 steps are left" in caplog.text and "seed-2023/scores/c40-per-emotion" in caplog.text
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budget": "default"}, "begun with budget 'small'"),
        ({"settings": {"learning_rate": 0.5}}, "was trained with another"),
        ({"classifier": "no/such/folder"}, "Cannot load the text classifier"),
        ({"budget": "huge"}, "Unknown budget"),
        ({"seeds": 0}, "At least 1 seed"),
        ({"settings": {"sat.seed": 1}}, "decides `seed` itself"),
        ({"settings": {"m2.config.word_size": 1}}, "Unknown setting"),
        ({"goemotions_data": "nowhere"}, "train.tsv"),
    ],
)
def test_mistakes_are_refused_before_any_work(tiny, finished, change, message):
    given = options(tiny, finished[0])
    with pytest.raises(InputError, match=message):
        reproduce(**given | change | {"settings": given["settings"] | change.get("settings", {})})


def test_v1_alone_is_not_enough(tiny, tmp_path, cli):
    prepare(tiny.gallery.csvs[:1], tiny.gallery.images, tmp_path / "data")
    status, _, message = cli("reproduce", "--dataset", tmp_path / "data", "--out", tmp_path / "out")
    assert status == 1 and "Contrastive.csv" in message


def test_two_processes_share_what_is_left(tiny, finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "two")
    shutil.rmtree(folder / "seed-2021" / "sat-contrastive")
    shutil.copytree(cache_dir("meteor"), tmp_path / "cache" / "meteor")  # its table is slow to build
    settings = [f"--set={key}={json.dumps(value)}" for key, value in options(tiny, folder)["settings"].items()]
    command = ["-m", "artemis_hf", "reproduce", "--dataset", tiny.dataset, "--budget", "small", "--out", folder]
    assert (
        "table_3_per_caption"
        in json.loads(in_two_processes([*command, *settings, "--json"], tmp_path / "cache"))["tables"]
    )
    assert load_record(folder / "seed-2021" / "sat-contrastive").run["processes"] == 2
