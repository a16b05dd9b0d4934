"""`pip install .` is enough to score: what an extra brings is imported only by what needs it."""

import json
import subprocess
import sys

import pytest

_WITHOUT_METEOR = """
import sys
sys.modules["numba"] = sys.modules["snowballstemmer"] = None
from artemis_hf.cli import main
main(sys.argv[1:])
"""


def test_scoring_without_the_meteor_extra_leaves_meteor_out(tmp_path):
    (file := tmp_path / "captions.jsonl").write_text('{"prediction": "a b c d", "references": ["a x c y"]}\n', "utf-8")
    command = [sys.executable, "-c", _WITHOUT_METEOR, "score", file, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    scores = json.loads(done.stdout)
    assert scores["rouge_l"] == pytest.approx(0.5) and scores.get("meteor") is None
    assert "`meteor` extra" in done.stderr
