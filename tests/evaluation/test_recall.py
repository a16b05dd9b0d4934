"""What a second evaluation does not do again."""

import json
import shutil

import pytest

from artemis_hf.evaluation import controls, evaluate
from artemis_hf.evaluation.panel import Panel

OPTIONS = {"metrics": ["cider"], "split": "validation"}


@pytest.fixture
def scored(monkeypatch, tmp_path):
    """The name of each row that is worked out."""
    monkeypatch.setenv("ARTEMIS_HF_CACHE", str(tmp_path / "cache"))
    names, score = [], Panel.score
    monkeypatch.setattr(Panel, "score", lambda self, name, *rest: names.append(name) or score(self, name, *rest))
    return names


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_evaluation_is_recalled_whole_and_any_change_is_noticed(tiny, tmp_path, scored, monkeypatch):
    speaker = shutil.copytree(tiny.speaker("sat"), tmp_path / "sat")
    scored.clear()
    first = evaluate(speaker, tiny.dataset, **OPTIONS, out=tmp_path / "first")
    assert scored == ["sat", "fixed sentence", "one annotator"]
    scored.clear()
    assert evaluate(speaker, tiny.dataset, **OPTIONS, out=tmp_path / "second") == first
    assert files(tmp_path / "second") == files(tmp_path / "first") and not scored

    settings = json.loads((speaker / "generation_config.json").read_bytes()) | {"max_new_tokens": 2}
    (speaker / "generation_config.json").write_text(json.dumps(settings), encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(controls, "best_fixed_sentence", None)
        shorter = evaluate(speaker, tiny.dataset, **OPTIONS)
    assert scored == ["sat"] and shorter["controls"][0]["scores"] == first["controls"][0]["scores"]
    assert shorter["models"][0]["unfinished"] > first["models"][0]["unfinished"]

    for change in ({"cache": False}, {"metrics": ["bleu"]}, {"paintings": 1}, {"tokenizer": "char"}):
        scored.clear()
        evaluate(speaker, tiny.dataset, **OPTIONS | change)
        assert len(scored) == 3
