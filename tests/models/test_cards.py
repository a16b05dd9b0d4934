"""A model that stock transformers saves or pushes keeps its terms."""

import shutil
import threading

import pytest
from huggingface_hub import ModelCard, ModelCardData
from huggingface_hub.errors import EntryNotFoundError
from stand_in_hub import StandInHub
from transformers import AutoModel

CARD = """---
license: other
license_name: museum-terms
model-index:
- name: ours
  results:
  - task: {type: image-text-to-text}
    dataset: {name: ours, type: ours}
    metrics: [{type: cider, value: 0.123}]
---
# Ours

## Scores

CIDEr 0.123

## Terms

For the museum's members only.
"""


@pytest.fixture
def model(tiny, tmp_path):
    source = shutil.copytree(tiny.speaker("sat"), tmp_path / "source")
    (source / "README.md").write_text(CARD)
    loaded = AutoModel.from_pretrained(source)
    shutil.rmtree(source)
    return loaded


@pytest.fixture
def hub(monkeypatch):
    with StandInHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for name, value in {"ENDPOINT": server.address, "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        yield server
        server.shutdown()


def has_the_terms(content):
    card = ModelCard(content)
    return card.data.license_name == "museum-terms" and card.text.count("members only") == 1 and "0.123" not in content


def test_a_copy_of_a_copy_has_the_terms_and_not_the_scores(model, tmp_path):
    model.save_pretrained(tmp_path / "first")
    AutoModel.from_pretrained(tmp_path / "first").save_pretrained(tmp_path / "second")
    first, second = ((tmp_path / name / "README.md").read_text() for name in ("first", "second"))
    assert has_the_terms(first) and first == second


@pytest.mark.parametrize("kind", ["speaker", "classifier"])
def test_the_terms_of_our_own_cards_are_carried(tiny, kind, tmp_path):
    source = tiny.speaker("sat") if kind == "speaker" else tiny.classifier("image-emotion")
    AutoModel.from_pretrained(source).save_pretrained(tmp_path)
    before, after = (ModelCard.load(folder / "README.md") for folder in (source, tmp_path))
    (terms,) = (part for part in before.text.split("\n## ") if "terms" in part.partition("\n")[0].lower())
    assert terms.strip() in after.text and after.data.license_name == before.data.license_name


@pytest.mark.parametrize("header", ["", "---\ntags: [mine]\n---\n", "---\ntags: [broken\n---\n"])
def test_a_card_that_is_there_keeps_its_text(model, header, tmp_path):
    (card := tmp_path / "README.md").write_text(f"{header}My notes.")
    for _ in range(2):
        model.save_pretrained(tmp_path)
    assert "My notes." in card.read_text() and has_the_terms(card.read_text())


def test_a_model_that_came_without_a_card_gets_the_general_terms(tiny, tmp_path):
    source = shutil.copytree(tiny.speaker("sat"), tmp_path / "source", ignore=shutil.ignore_patterns("README.md"))
    AutoModel.from_pretrained(source).save_pretrained(tmp_path)
    assert "non-commercial research only" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("blank_card_there", [False, True])
@pytest.mark.parametrize("method", ["push_to_hub", "save_pretrained"])
def test_a_push_has_the_terms(model, hub, method, blank_card_there, tmp_path, monkeypatch):
    def download(*place, **options):
        if not blank_card_there:
            raise EntryNotFoundError("README.md")
        words = "This model card has been automatically generated."  # as `processor.push_to_hub` leaves it
        ModelCard.from_template(ModelCardData(), model_description=words).save(tmp_path / "blank.md")
        return tmp_path / "blank.md"

    monkeypatch.setattr("huggingface_hub.HfApi.hf_hub_download", download)
    options = {"repo_id": "me/ours", "private": True, "token": "hf_stand_in"}
    if method == "push_to_hub":
        model.push_to_hub(**options, tags=["mine"])
    else:
        model.save_pretrained(tmp_path / "copy", push_to_hub=True, **options)
    repo = hub.repos["me/ours"]
    card = repo["files"]["README.md"].decode()
    assert has_the_terms(card) and "More Information" not in card and ("mine" in card) == (method == "push_to_hub")
    assert repo["private"] and {"model.safetensors", "modeling_sat.py"} <= repo["files"].keys()
