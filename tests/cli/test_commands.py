import errno
import re
import subprocess
import sys

import pytest
import typer

from artemis_hf.cli import app


def test_help_and_scoring_import_no_torch(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"prediction": "a", "references": ["a"]}')
    program = """
import sys
sys.modules["torch"] = None
from artemis_hf.cli import main
main(sys.argv[1:])
"""
    for arguments, expected in [
        (["--help"], "quickstart"),
        (["train", "--help"], "Train a speaker"),
        (["score", "a.jsonl", "--metrics", "bleu"], "BLEU-4"),
    ]:
        run = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0 and expected in run.stdout
        assert run.stderr in ("", "Read a.jsonl: caption from `prediction`; references from `references`.\n")


def test_no_help_shows_a_python_type(cli):
    commands = typer.main.get_command(app).commands
    lines = [[], *([name] for name in commands), *(["collect", name] for name in commands["collect"].commands)]
    for words in lines:
        status, out, _ = cli(*words, "--help")
        assert status == 0 and not re.findall(r"<(?:bool|str|int|float|list|tuple|[Pp]ath)\b", out), words
    assert re.search(r"--port +INTEGER", cli("demo", "--help")[1])


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (ValueError("shapes differ"), None),
        (FileNotFoundError(errno.ENOENT, "No such file", "templates/page.html"), None),
        (OSError("no weights"), None),
        (FileNotFoundError(errno.ENOENT, "No such file", "photos"), "Error: photos: No such file."),
        (PermissionError(errno.EACCES, "Permission denied", "cache"), "Error: cache: Permission denied."),
        (OSError(errno.ENOSPC, "No space left", "index"), "Error: index: No space left. Make room"),
    ],
)
def test_a_bug_shows_its_traceback_and_a_refusal_is_one_line(cli, monkeypatch, error, line):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr("artemis_hf.contrast.build_index", fail)
    if line is None:
        with pytest.raises(type(error)):
            cli("index", "photos", "--out", "index")
    else:
        status, _, message = cli("index", "photos", "--out", "index")
        assert status == 1 and message.startswith(line) and "\n" not in message


def test_prepare(tiny, cli, tmp_path):
    status, out, _ = cli("prepare", *tiny.gallery.csvs, "--images", tiny.gallery.images, "--out", tmp_path / "data")
    assert status == 0 and "on 24 paintings" in out and "Subset full uses all" in out and "synthetic" not in out
    marked = ["--out", tmp_path / "marked", "--synthetic"]
    status, out, _ = cli("prepare", *tiny.gallery.csvs, "--images", tiny.gallery.images, *marked)
    assert status == 0 and "(synthetic gallery, not ArtEmis)" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("prepare missing.csv --images DATA", "missing.csv"),
        ("train", "artemis_v2"),
        ("train --model gpt", "Choose one of: lm, m2, nn, patch-m2, sat"),
        ("train --recipe best", "default, guided, paper"),
        ("train --dataset DATA --subset all", "combined, artemis"),
        ("train --max-steps 0", "max_steps"),
        ("train --init-from runs/none/sat", "There is no folder"),
        ("train --init-from SAT --model m2", "is a sat speaker"),
        ("train --init-from SAT --out SAT", "would replace"),
        ("train --region-ids ids.pkl", "--regions"),
        ("caption IMAGE --model .", "holds no speaker"),
        ("caption IMAGE --model nobody/nothing", "Cannot load the speaker"),
        ("caption IMAGE --model ENCODER", "not an artemis-hf speaker"),
        ("caption IMAGE --model SAT", "amusement, awe"),
        ("caption IMAGE --model SAT --emotion joy", "amusement, awe"),
        ("caption IMAGE --model PLAIN --emotion awe", "not grounded"),
        ("caption missing.jpg --model PLAIN", "missing.jpg does not exist"),
        ("caption CSV --model PLAIN", "not an image"),
        ("caption IMAGE --model PLAIN --out a.xlsx", ".csv or .jsonl"),
        ("evaluate SAT --dataset DATA --split dev", "train, validation, test"),
        ("evaluate SAT --dataset DATA --protocol v3", "paper-sat"),
        ("evaluate SAT --dataset DATA --metrics spice", "bleu, meteor"),
        ("caption IMAGE --model SAT --classifier ENCODER", "Cannot load the image classifier"),
        ("train-classifier colour", "image-emotion, text-emotion"),
        ("train-classifier goemotions --dataset DATA", "train.tsv"),
        (
            "train-classifier text-emotion --dataset DATA --encoder ENCODER --set precision=float32",
            "Cannot load the encoder",
        ),
        ("train-classifier text-emotion --set select_by=macro_f1", "nll or accuracy"),
        ("index missing --out index", "missing is not a folder"),
        ("index nobody/nothing --out index", "Cannot stream"),
        ("index DATA --out DATA", "not an index"),
        ("index DATA --out index --limit 0", "at least 1"),
        ("index DATA --out index --encoder nobody/nothing", "Cannot load the encoder"),
        ("opposite DATA IMAGE", "is not an index"),
        ("opposite INDEX missing.jpg", "neither an image file nor one painting"),
        ("opposite INDEX CSV", "not an image"),
        ("opposite INDEX IMAGE --sentiment sad", "positive or negative"),
        ("analyze DATA --classifier nobody/nothing", "Cannot load the text classifier"),
        ("collect label missing --out study", "not a folder"),
        ("collect contrast INDEX --out DATA", "not an empty folder"),
        ("collect contrast INDEX --out study --pool 10", "pool of 10"),
        ("collect contrast INDEX --out study --per-task 0", "1 to 1,000"),
        ("collect compare SAT SAT --dataset DATA --out study", "two different speakers"),
        ("collect serve study --host 0.0.0.0", "needs logins"),
        ("collect export DATA", "is not a study"),
        ("score missing.jsonl", "Cannot read missing.jsonl"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(tiny, cli, tmp_path, monkeypatch, line, cause):
    names = {"DATA": tiny.dataset, "IMAGE": tiny.files()[0], "CSV": tiny.gallery.csvs[0], "ENCODER": tiny.vit}
    names |= {"SAT": tiny.speaker("sat"), "PLAIN": tiny.speaker("sat-plain"), "INDEX": tiny.index.folder}
    monkeypatch.chdir(tmp_path)
    status, out, error = cli(*(names.get(word, word) for word in line.split()))
    last = error.splitlines()[-1]
    assert (status, out) == (1, "") and last.startswith("Error: ") and cause in last
    assert not list(tmp_path.iterdir())
