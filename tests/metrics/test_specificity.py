import pytest

from artemis_hf.errors import InputError
from artemis_hf.metrics import specificity_statistics

REFERENCES = {"port": ["ship", "ship sea"], "beach": ["sea"], "farm": ["cow"], "fleet": ["ship"]}
NEIGHBOURS = {"port": ["beach", "farm"], "beach": ["beach", "port"]}


class WordCounts:
    def __init__(self):
        self.seen = []

    def encode(self, sentences):
        self.seen += sentences
        return [[text.split().count(word) for word in ("ship", "sea", "cow")] for text in sentences]


def test_a_caption_must_beat_every_neighbour_and_no_other_painting():
    predictions, paintings = ["ship", "sea", "sea", "cow ship cow", ""], ["port", "port", "beach", "port", "port"]
    statistics = specificity_statistics(predictions, paintings, REFERENCES, NEIGHBOURS, model=WordCounts())
    assert statistics.item_scores()["specificity"].tolist() == [1, 0, 1, 0, 0]
    assert statistics.scores() == {"specificity": 0.4}


def test_references_are_embedded_once_per_encoder():
    model = WordCounts()
    for _ in range(2):
        specificity_statistics(["ship ship"], ["port"], REFERENCES, NEIGHBOURS, model=model)
    assert sorted(model.seen) == ["cow", "sea", "ship", "ship sea", "ship ship", "ship ship"]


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
