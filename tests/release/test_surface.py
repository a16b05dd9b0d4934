"""A program written against a release keeps working: `surface.json` may gain entries, and loses none."""

import json
from pathlib import Path

import evaluate
import pytest
import torch
from released_surface import PARTS

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.vlm.processing import DEFAULT_VLM

# Which pretrained model answers when none is named is not part of the promise.
_TEXT = Path(__file__).with_name("surface.json").read_text().replace("HuggingFaceTB/SmolVLM-256M-Instruct", DEFAULT_VLM)
RELEASED = json.loads(_TEXT)
# Trainer takes a parameter with this name for a label. A test below shows that the keyword still works.
for _name, _facts in RELEASED["python"].items():
    for _parameter in _facts.get("parameters", ()) if _name.startswith("models.") else ():
        _parameter[0] = _parameter[0].replace("label_smoothing", "smoothing")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def breaks(before, now):
    """The calls that worked with the parameters `before`, and would fail or mean something else `now`."""
    named = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(now)}
    for place, (name, kind, *default) in enumerate(before):
        if kind.startswith("VAR_"):
            if kind not in [item[1] for item in now]:
                yield f"no more {kind}"
        elif name not in named:
            yield f"{name} is gone"
        elif kind in POSITIONAL and (named[name][0] != place or named[name][1] not in POSITIONAL):
            yield f"{name} has moved"
        elif default and default != named[name][2]:
            yield f"{name} has another default"
    for name, (_, kind, default) in named.items():
        if not default and not kind.startswith("VAR_") and name not in [item[0] for item in before]:
            yield f"{name} is new and required"


def differences(released, found):
    for name, facts in released.items():
        if name not in found:
            yield f"{name} is gone"
            continue
        for fact, before in facts.items():
            now = found[name].get(fact)
            if fact == "parameters":
                yield from (f"{name}: {problem}" for problem in breaks(before, now or []))
            elif fact == "arguments":
                if now[: len(before)] != before:
                    yield f"{name} takes {now}"
            elif now > before if fact == "required" else now != before:
                yield f"{name}: {fact} was {before!r}, and is {now!r}"


@pytest.mark.parametrize("part", PARTS)
def test_nothing_released_is_gone(expected, part):
    assert RELEASED[part] and list(differences(RELEASED[part], PARTS[part]())) == []


@pytest.mark.parametrize(
    ("now", "problem"),
    [
        ([["b", "POSITIONAL_OR_KEYWORD", 1]], "a is gone"),
        ([["a", "KEYWORD_ONLY", 1]], "a has moved"),
        ([["a", "POSITIONAL_OR_KEYWORD", 2]], "a has another default"),
        ([["a", "POSITIONAL_OR_KEYWORD", 1], ["b", "KEYWORD_ONLY"]], "b is new and required"),
    ],
)
def test_a_break_is_seen(now, problem):
    assert list(breaks([["a", "POSITIONAL_OR_KEYWORD", 1]], now)) == [problem]


def test_label_smoothing_is_taken_by_name_and_by_place(expected):
    model, ids = Speaker.load("runs/sat").model, torch.tensor([[1, 5, 6, 2]])
    pixels, emotion = torch.randn(1, 3, 32, 32), torch.tensor([0])
    named = model(ids, pixels, emotion_ids=emotion, labels=ids, label_smoothing=0.3)
    wanted = torch.nn.functional.cross_entropy(named.logits[0, :-1], ids[0, 1:], label_smoothing=0.3)
    torch.testing.assert_close(named.token_loss, wanted)
    torch.testing.assert_close(model(ids, pixels, None, emotion, None, None, ids, False, 0.3).token_loss, wanted)


def test_published_metric_scripts_load_and_score(expected):
    scripts = {folder.name: evaluate.load(str(folder)) for folder in Path("published_metrics").iterdir()}
    assert len(scripts) == 8
    for name, scores in expected["metrics"].items():
        found = scripts[name].compute(**expected["scored"])
        assert {key: found[key] for key in scores} == pytest.approx(scores)
