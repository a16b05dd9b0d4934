"""Caption files as other tools write them."""

import json

import pytest

from artemis_hf.data.captions import parse_columns, read_captions, require_columns
from artemis_hf.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_captions(tmp_path / name, **options)

    return read


def images(table):
    return [name.id for name in table.names(table.name_columns[0])]


@pytest.mark.parametrize("target", [["one", "two"], "['one', 'two']"])
def test_lmms_eval_samples(read, target):
    sample = {"doc_id": 0, "target": target, "resps": [["raw"]], "filtered_resps": ["said"], "m": {"image_id": 42}}
    table = read("samples.jsonl", json.dumps(sample), predicted=True)
    assert (images(table), table.column("text"), table.column("references")) == (["42"], ["said"], [["one", "two"]])


def test_semart(read):
    texts = ['"The Milkmaid" is small, and très élégante.', 'It is signed ""Dürer"" on the frame.']
    content = f"IMAGE_FILE\tDESCRIPTION\tAUTHOR\n1-a.jpg\t{texts[0]}\tVERMEER\n2-b.jpg\t{texts[1]}\tDÜRER\n"
    table = read("semart_test.csv", content.encode("latin-1"), references=True)
    assert (images(table), table.column("text")) == (["1-a.jpg", "2-b.jpg"], texts)


def test_a_crowd_batch_is_read_by_its_answers(read):
    table = read("batch.csv", "Description,Input.image_url,Input.caption,Answer.caption\ntask,a.jpg,shown,typed\n")
    assert (images(table), table.column("text")) == (["a.jpg"], ["typed"])


def test_a_question_id_names_an_item(read):
    table = read("answers.jsonl", '{"question_id": 6, "text": "a", "answer_id": "x"}', predicted=True)
    assert images(table) == ["6"] and table.name_columns[0].numbers_items


def test_a_text_file_beside_each_picture(tmp_path):
    for name, text in {"a.png": "", "a.txt": "one\n\ntwo\n", "b.jpg": "", "b.jpg.txt": "3", "README.txt": "x"}.items():
        (tmp_path / name).write_text(text)
    people, model = read_captions(tmp_path), read_captions(tmp_path, predicted=True)
    assert (images(people), people.column("text")) == (["a", "a", "b.jpg"], ["one", "two", "3"])
    assert model.column("text") == ["one two", "3"]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("image,emotion,utterance\na,awe,\"['x', 'y']\"", ["['x', 'y']"]),
        ("image,caption\na,\"['x', 'y']\"\nb,z", ["['x', 'y']", "z"]),
        ("image,caption\na,\"['x', 'y']\"\nb,['z']", ["x", "y", "z"]),
        ("image,captions\na,\"['x', 'y']\"\nb,z", ["x", "y", "z"]),
        ('{"image": "a", "caption": ["x", "y"]} {"image": "b", "caption": "[\'z\']"}', ["x", "y", "['z']"]),
    ],
)
def test_an_answer_that_was_typed_as_a_list_is_one_caption(read, content, texts):
    assert read("captions.txt", content).column("text") == texts


def test_any_header_can_be_given_its_role(read):
    content = "text,Line,Gold one,caption,image\na.jpg,said,true,other,other\n"
    columns = parse_columns(["image=text", "prediction=line", "references=Gold one"])
    table = read("own.csv", content, predicted=True, columns=columns)
    assert (images(table), table.column("text"), table.column("references")) == (["a.jpg"], ["said"], [["true"]])
    require_columns(columns, table)
    for call, cause in [
        (lambda: require_columns({"caption": "typo"}, table), "no column 'typo'"),
        (lambda: parse_columns(["caption"]), "--column caption=NAME"),
        (lambda: read("own.csv", content, columns={"colour": "text"}), "no role 'colour'"),
        (lambda: read("own.csv", "image,why\na,b\n"), "--column caption=NAME"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
