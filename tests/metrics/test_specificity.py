import shutil

import numpy as np
import pytest

from artemis_hf.errors import InputError
from artemis_hf.metrics import specificity_statistics
from artemis_hf.metrics.specificity import SentenceModel

REFERENCES = {"port": ["ship", "ship sea"], "beach": ["sea"], "farm": ["cow"], "fleet": ["ship"]}
NEIGHBOURS = {"port": ["beach", "farm"], "beach": ["beach", "port"]}


class WordCounts:
    words = ("ship", "sea", "cow")

    def encode(self, sentences):
        return [[text.split().count(word) for word in self.words] for text in sentences]


def test_a_caption_must_beat_every_neighbour_and_no_other_painting():
    predictions, paintings = ["ship", "sea", "sea", "cow ship cow", ""], ["port", "port", "beach", "port", "port"]
    statistics = specificity_statistics(predictions, paintings, REFERENCES, NEIGHBOURS, model=WordCounts())
    assert statistics.item_scores()["specificity"].tolist() == [1, 0, 1, 0, 0]
    assert statistics.scores() == {"specificity": 0.4}


def test_an_encoder_that_was_edited_gives_its_new_verdicts():
    model = WordCounts()
    assert specificity_statistics(["ship"], ["port"], REFERENCES, NEIGHBOURS, model=model).scores()["specificity"] == 1
    model.words = ("cow", "sea", "ship")
    assert specificity_statistics(["cow"], ["port"], REFERENCES, NEIGHBOURS, model=model).scores()["specificity"] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"paintings": ["farm"]}, "'farm' has no neighbours"),
        ({"neighbours": {"port": ["moon"]}}, "'moon' has no references"),
        ({"neighbours": {"port": "beach"}}, "bare string"),
        ({"neighbours": [["beach"]]}, "must be a dict"),
        ({"model": 3}, "`model` is 3"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"paintings": ["port"], "neighbours": NEIGHBOURS, "model": WordCounts()} | change
    with pytest.raises(InputError, match=message):
        specificity_statistics(["ship"], painting_references=REFERENCES, **arguments)


def test_a_model_is_loaded_from_its_folder(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.models import BoW

    library.SentenceTransformer(modules=[BoW(["ship", "sea", "cow"])]).save(str(tmp_path), create_model_card=False)
    arguments = ["ship", "sea"], ["port", "port"], REFERENCES, NEIGHBOURS
    assert specificity_statistics(*arguments, model=str(tmp_path)).item_scores()["specificity"].tolist() == [1, 0]
    with pytest.raises(InputError, match="Cannot load the sentence encoder"):
        specificity_statistics(*arguments, model=str(tmp_path / "absent"))


def test_a_judges_folder_is_read_as_it_now_is_and_to_the_end_of_a_long_text(tiny, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    folder = str(shutil.copytree(tiny.bert, tmp_path / "judge"))
    model, texts, names = library.SentenceTransformer(folder), ["the dark sky", "a calm sea"], []
    model.max_seq_length = 8
    for _ in range(2):
        model.save(folder, create_model_card=False)
        judge = SentenceModel(folder)
        np.testing.assert_allclose(judge.encode(texts), model.encode(texts), atol=1e-5)
        names.append(judge.name)
        for weight in model.parameters():
            weight.data.normal_()
    assert names[0] != names[1]
    dark, calm = judge.encode([f"{'The sky. ' * 20}{text}" for text in texts])
    assert not np.allclose(dark, calm)
