import json

import pytest

from artemis_hf.errors import InputError
from artemis_hf.evaluation import score_file
from artemis_hf.metrics import ngrams

ITEMS = [
    {"prediction": "A calm lake.", "references": ["a calm blue lake", "Still water"]},
    {"prediction": "", "references": ["dark, stormy night"]},
    {"prediction": "null", "references": ["null", "café ❤"]},
]
# ROUGE-L: precision 1 and recall 3/4 with beta 1.2, then nothing, then everything.
ROUGE = ((1 + 1.2**2) * 0.75 / (0.75 + 1.2**2) + 0 + 1) / 3


def json_lines(items):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", json_lines(ITEMS).replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(ITEMS, indent=2)),
        (
            "a.csv",
            "Prediction;Reference 1;Reference 2\nA calm lake.;a calm blue lake;Still water\n"
            ";dark, stormy night;\nnull;null;café ❤",
        ),
    ],
)
def test_every_format_gives_the_same_score(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding, newline="")
    assert score_file(tmp_path / name, metrics=["rouge_l"])["rouge_l"] == pytest.approx(ROUGE)


def test_coco_results_are_matched_to_their_annotations(tmp_path, cli):
    results = [{"image_id": index, "caption": item["prediction"]} for index, item in enumerate(ITEMS)]
    notes = [
        {"id": 9, "image_id": index, "caption": text} for index, item in enumerate(ITEMS) for text in item["references"]
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    (tmp_path / "notes.json").write_text(
        json.dumps({"images": [], "annotations": [*notes[::-1], {"image_id": 7, "caption": "x"}]})
    )
    status, out, error = cli("score", tmp_path / "results.json", "--references", tmp_path / "notes.json", "--json")
    scores = json.loads(out)
    assert (status, scores["rouge_l"]) == (0, pytest.approx(ROUGE))
    assert {"bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "cider", "signature"} <= scores.keys()
    assert "degenerate" in error
    (tmp_path / "notes.json").write_text(json.dumps({"annotations": notes[:2]}))
    with pytest.raises(InputError, match=r"item 2: .* no references for the image '1'"):
        score_file(tmp_path / "results.json", tmp_path / "notes.json")


def test_emotions_give_a_breakdown(tmp_path, cli):
    labels = [("Awe", ["awe", "fear"]), ("fear", ["fear"]), ("anger", ["awe", "awe"])]
    rows = [
        item | {"emotion": own, "reference_emotions": theirs} for item, (own, theirs) in zip(ITEMS, labels, strict=True)
    ]
    (tmp_path / "a.jsonl").write_text(json_lines(rows), "utf-8")
    result = score_file(tmp_path / "a.jsonl", metrics=["rouge_l"])
    scores = result["per_emotion"]["rouge_l"]["emotions"]
    assert (scores["awe"], scores["fear"], scores["anger"]) == (pytest.approx(3 * ROUGE - 1), 0, None)
    assert "leave out 1 items" in result["notes"][0]
    assert "absent" in cli("score", tmp_path / "a.jsonl", "--metrics", "cider")[1]


def test_meteor_without_its_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(ngrams, "meteor_available", lambda: False)
    (tmp_path / "a.jsonl").write_text(json_lines(ITEMS), "utf-8")
    result = score_file(tmp_path / "a.jsonl")
    assert result["meteor"] is None and "[meteor]" in result["notes"][0]
    with pytest.raises(InputError, match=r"\[meteor\]"):
        score_file(tmp_path / "a.jsonl", metrics=["meteor"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"prediction": "a", "references": [["a"]]}', "line 2: a list holds"),
        ('{"prediction": "a", "references": []}', "line 2 has no `references`"),
        ('{"prediction": "a"}', "line 2 has no `references`"),
        ('{"prediction": null, "references": ["a"]}', "line 2 has no `prediction`"),
        ('{"prediction": ["a", "b"], "references": ["a"]}', "line 2 has 2 captions"),
        ('{"prediction": "a", "references": ["a"], "emotion": "awe"}', "line 1 has no `emotion`"),
        ('{"prediction": "a", "references": ["a"], "reference_emotions": []}', "one emotion for each"),
        (json.dumps({"prediction": "a " * 6000, "references": ["a"]}), "over the limit"),
        ('{"prediction": "a", "refer', "line 2 is not valid JSON"),
        ('"a caption"', "line 2 is not an object"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text(json_lines(ITEMS[:1]) + line)
    with pytest.raises(InputError, match=message):
        score_file(tmp_path / "a.jsonl")


def test_the_coco_example_gives_its_published_scores(real_data):
    result = score_file(real_data / "coco-captions" / "fakecap_with_refs.json")
    expected = {"bleu_1": 0.5794, "bleu_4": 0.190829, "meteor": 0.195255, "rouge_l": 0.396253, "cider": 0.599791}
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "references"),
    [
        (
            "a.csv",
            "art_style,painting,emotion,utterance\nCubism,b,awe,a red barn\nCubism,cafe\u0301,fear,a calm lake\n",
        ),
        ("a.txt", "File Name\tReference 1\nCubism/b.JPG\ta red barn\nCubism/caf\u00e9.JPG\ta calm lake\n"),
        (
            "a",
            '{"Painting ID": "Cubism/b", "caption": "a red barn"}\n'
            '{"file": "Cubism/caf\u00e9", "caption": "a calm lake"}',
        ),
    ],
)
def test_references_in_another_order_are_found_by_any_spelling_of_the_name(tmp_path, name, references):
    (tmp_path / "mine.csv").write_text(
        "filename,caption\nCubism/caf\u00e9.jpg,a calm lake\nCubism/b.jpg,a red barn", "utf-8"
    )
    (tmp_path / name).write_text(references, "utf-16")
    assert score_file(tmp_path / "mine.csv", tmp_path / name, ["rouge_l"])["rouge_l"] == pytest.approx(1)


def test_pairing_by_line_is_said_and_a_huge_file_is_not_read(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json_lines(ITEMS), "utf-8")
    assert "line by line" in score_file(path, path, ["rouge_l"])["notes"][0]
    with path.open("ab") as file:
        file.truncate(300_000_001)
    with pytest.raises(InputError, match="over the limit of 300 MB"):
        score_file(path)


SAID = {"barn.jpg": "a red barn", "pier.jpg": "it's a grey pier"}
WANTED = {name: ["other words", text] for name, text in SAID.items()}
PAIRS = [(name, index, text) for name, texts in WANTED.items() for index, text in enumerate(texts)]
REFERENCE_LAYOUTS = {
    "token.txt": "".join(f"{name}#{index}\t{text}\n" for name, index, text in PAIRS),
    "piped.csv": "image_name| comment_number| comment\n" + "".join(f"{a}| {b}| {c}\n" for a, b, c in PAIRS),
    "wide.csv": "file_name,caption_0,caption_1\n" + "".join(f"{a},{b},{c}\n" for a, (b, c) in WANTED.items()),
    "pandas.csv": "image,reference,reference.1\n" + "".join(f"{a},{b},{c}\n" for a, (b, c) in WANTED.items()),
    "lists.tsv": "image\tcaptions\n" + "".join(f"{name}\t{texts}\n" for name, texts in WANTED.items()),
    "numpy.tsv": "image\traw\n" + "".join(f"{name}\t[{a!r} {b!r}]\n" for name, (a, b) in WANTED.items()),
    "artemis.csv": "art_style,painting,utterance\n" + "".join(f"Pop,{a[:-4]},{c}\n" for a, _, c in PAIRS),
    "dictionary.json": json.dumps(WANTED),
    "strings.json": json.dumps(SAID),
    "scorer.json": json.dumps({name: [{"caption": text} for text in texts] for name, texts in WANTED.items()}),
    "row-ids.json": json.dumps([{"id": 3 - n, "image_path": a, "text": c} for n, (a, _, c) in enumerate(PAIRS)]),
    "coco.json": json.dumps(
        {
            "images": [{"id": number, "file_name": name} for number, name in enumerate(SAID)],
            "annotations": [{"image_id": list(SAID).index(name), "caption": text} for name, _, text in PAIRS],
        }
    ),
    "karpathy.json": json.dumps(
        {
            "images": [
                {"imgid": 1 - n, "cocoid": n, "filename": name, "sentences": [{"raw": text} for text in texts]}
                for n, (name, texts) in enumerate(WANTED.items())
            ]
        }
    ),
}


@pytest.mark.parametrize("name", REFERENCE_LAYOUTS)
def test_the_fields_reference_layouts(tmp_path, name):
    (tmp_path / name).write_text(REFERENCE_LAYOUTS[name])
    rows = [{"id": n, "image": f"wikiart/Pop/{image}", "caption": text} for n, (image, text) in enumerate(SAID.items())]
    (tmp_path / "mine.jsonl").write_text(json_lines(rows))
    result = score_file(tmp_path / "mine.jsonl", tmp_path / name, ["rouge_l"])
    assert (result["items"], result["rouge_l"], result["notes"]) == (2, pytest.approx(1), [])
    assert "image from `image`; caption from `caption`" in result["columns"][0]
    if name in ("coco.json", "karpathy.json"):
        rows = [{"image_id": float(number), "caption": text} for number, text in enumerate(SAID.values())]
        (tmp_path / "mine.jsonl").write_text(json_lines(rows))
        assert score_file(tmp_path / "mine.jsonl", tmp_path / name, ["rouge_l"])["rouge_l"] == pytest.approx(1)


def test_repeats_and_ambiguous_names_are_named(tmp_path):
    mine, known = tmp_path / "mine.csv", tmp_path / "known.json"
    known.write_text(json.dumps({"Pop/a": "red", "Cubism/a": "blue", "b": "green"}))
    mine.write_text("image,caption\nPop/a,red\nb,no\nPop/a.jpg,red\nb,green\n")
    result = score_file(mine, known, ["rouge_l"])
    assert (result["items"], result["rouge_l"]) == (3, pytest.approx(2 / 3))
    assert "'Pop/a' at" in result["notes"][0] and "'b' at" in result["notes"][1]
    mine.write_text("image,caption\na,red\n")
    with pytest.raises(InputError, match=r"line 2: .*Both"):
        score_file(mine, known)
    for text, cause in [
        ('{"a": "x", "a": "y"}', "'a' is repeated"),
        ('[{"image": "a", "references": ["x"], "reference_emotions": 3}]', "must be a list"),
        ('[{"image_id": ' + "9" * 5000 + "}]", "too long a number"),
    ]:
        known.write_text(text)
        with pytest.raises(InputError, match=rf"known\.json.*{cause}"):
            score_file(mine, known)


def test_a_caption_meets_only_references_of_its_language(tmp_path):
    mine, known = tmp_path / "mine.csv", tmp_path / "known.csv"
    known.write_text("image,caption,language\na,la casa roja,spanish\na,the red house,english\na,红色的房子,chinese\n")
    mine.write_text("image,caption,language\na,the red house,es\na,the red house,en\na,红色的房子。,zh\n")
    result = score_file(mine, known, ["rouge_l", "meteor"])
    assert (result["rouge_l"], result["meteor"]) == (pytest.approx(2 / 3), None)
    assert "tokenizer:intl-words+ptb+zh-words|language:en+es+zh" in result["signature"]
    assert score_file(mine, known, ["rouge_l"], language="Spanish")["rouge_l"] == 0
    mine.write_text("image,caption\na,la casa roja\n")
    with pytest.raises(InputError, match="mix languages"):
        score_file(mine, known, ["rouge_l"])
    assert score_file(mine, known, ["rouge_l"], language="en")["rouge_l"] == 0


@pytest.mark.parametrize(
    ("said", "wanted", "bleu_1", "tokenizer"),
    [
        ("傍晚的谷仓非常安静。", "傍晚的谷仓很安静。", 7 / 9, "zh-words"),
        ("あかいふね。", "あおいふね。", 4 / 5, "char-words"),
        ("မီး နီ ပူ ကြီး", "မိုး နာ ပဲ ကြာ", 0, "intl-words"),
    ],
)
def test_scripts_that_cocos_tokenizer_would_mangle(tmp_path, said, wanted, bleu_1, tokenizer):
    (path := tmp_path / "a.jsonl").write_text(json_lines([{"prediction": said, "references": wanted}]), "utf-8")
    result = score_file(path, metrics=["bleu"])
    assert result["bleu_1"] == pytest.approx(bleu_1, abs=1e-6)
    assert f"tokenizer:{tokenizer}|" in result["signature"]
    assert tokenizer in score_file(path, metrics=["bleu"], tokenizer="ptb")["notes"][0]


def test_a_files_own_emotions_get_a_breakdown(tmp_path):
    rows = [item | {"emotion": label} for item, label in zip(ITEMS, ["Joy", "dread", "joy"], strict=True)]
    (path := tmp_path / "a.jsonl").write_text(json_lines(rows), "utf-8")
    result = score_file(path, metrics=["rouge_l"])
    assert result["per_emotion"]["rouge_l"]["emotions"] == {"Joy": pytest.approx(1.5 * ROUGE), "dread": 0}
    assert "'Joy' is not an ArtEmis emotion" in result["notes"][0]
    sides = score_file(path, metrics=["rouge_l"], emotions="joy:positive,dread:negative")["per_emotion"]["rouge_l"]
    assert sides["sentiments"]["negative"] == 0


def scored(folder, *files, **options):
    paths = [folder / f"{number}.jsonl" for number in range(len(files))]
    for path, rows in zip(paths, files, strict=True):
        path.write_text(json_lines(rows), "utf-8")
    return score_file(*paths, metrics=["rouge_l"], **options)


@pytest.mark.parametrize(
    "said",
    [
        "<think>\nOne sentence.\n</think>\n\nA red boat.",
        "The prompt opened it.</think>A red boat.<|im_end|>",
        "<thinking>" + "hm " * 9000 + "</thinking><answer>A red boat.</answer>",
        "[THINK]Hm.[/THINK]A red boat.</s><pad><pad>",
        "A red boat.<end_of_utterance> <think>cut off",
        "<|im_start|>user\nDescribe it.<|im_end|>\n<|im_start|>assistant\nA red boat.<|endoftext|>",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>A red boat.<|return|>",
        "[CLS] A red boat. [SEP]",
        "<start> A red boat <end>",
        "A red boat.<｜end▁of▁sentence｜>",
    ],
    ids=range(10),
)
def test_reasoning_and_special_tokens_are_not_words(tmp_path, said):
    plain = {"prediction": "I think <unk> is the end", "references": ["I think <unk> is the end"]}
    result = scored(tmp_path, [{"prediction": said, "references": ["A red boat."]}, plain])
    assert result["rouge_l"] == pytest.approx(1) and result["notes"][0].startswith("1 captions of")


@pytest.mark.parametrize("key", ["question_id", "sample_id", "qid", "id", "idx"])
def test_answers_are_paired_by_their_ids(tmp_path, key):
    gold = [{key: number, "text": text} for number, text in enumerate(["a boat", "the mill", "some cows"])]
    assert scored(tmp_path, gold[::-1], gold)["rouge_l"] == pytest.approx(1)
    unnumbered = [{"text": row["text"]} for row in gold]
    assert scored(tmp_path, gold, unnumbered)["rouge_l"] == pytest.approx(1)
    with pytest.raises(InputError, match="names no images"):
        scored(tmp_path, gold[::-1], unnumbered)


def test_an_id_tells_questions_about_one_image_apart_unless_the_images_contradict_it(tmp_path):
    texts = [("1.jpg", "a boat"), ("1.jpg", "the mill"), ("0.jpg", "some cows")]
    gold = [{"question_id": number, "image": image, "text": text} for number, (image, text) in enumerate(texts)]
    swapped = [gold[0] | {"text": "the mill"}, gold[1] | {"text": "a boat"}, gold[2]]
    assert scored(tmp_path, swapped, gold)["rouge_l"] == pytest.approx(1 / 3)
    assert scored(tmp_path, gold, [{"question_id": n, "text": texts[n][1]} for n in (2, 0, 1)])[
        "rouge_l"
    ] == pytest.approx(1)
    renumbered = [gold[2] | {"question_id": 0}, gold[0] | {"question_id": 1}]
    assert scored(tmp_path, renumbered, gold)["rouge_l"] == pytest.approx(1)


def test_coco_numbers_lmms_eval_samples_and_our_own_caption_files(tmp_path):
    known = [{"image": f"val2014/COCO_val2014_{number:012}.jpg", "caption": f"w{number}"} for number in (42, 420)]
    results = [{"image_id": number, "caption": f"w{number}"} for number in (420, 42)]
    samples = [{"doc_id": 0, "target": ["a boat", "the sea"], "filtered_resps": ["a boat"]}]
    assert scored(tmp_path, results, known)["rouge_l"] == scored(tmp_path, samples)["rouge_l"] == pytest.approx(1)
    fields = {"model": "a", "image_sha256": "0" * 64, "emotion": "awe", "predicted": True, "probabilities": {"awe": 1}}
    result = scored(tmp_path, [row | fields for row in known], known)
    assert result["rouge_l"] == pytest.approx(1) and "emotion:predicted" in result["signature"]
    with pytest.raises(InputError, match="by different models"):
        scored(tmp_path, [known[0] | {"model": name} for name in "ab"], known)
    with pytest.raises(InputError, match="by different models"):
        scored(tmp_path, [row | {"model": name} for row, name in zip(known, "ab", strict=True)], known)


def test_columns_and_the_encoding_can_be_named(tmp_path, cli):
    (tmp_path / "a.csv").write_text("Obraz,Opis\na,żółta łódź\n", "cp1250")
    (tmp_path / "b.csv").write_text("Obraz,Wzór\na,żółta łódź\n", "utf-8")
    command = ["score", tmp_path / "a.csv", "--references", tmp_path / "b.csv", "--metrics", "rouge_l", "--json"]
    command += ["--encoding", "cp1250", "--column", "image=Obraz", "--column", "prediction=Opis"]
    status, out, _ = cli(*command, "--column", "reference=Wzór")
    assert (status, json.loads(out)["rouge_l"]) == (0, pytest.approx(1))
    status, _, error = cli(*command, "--column", "reference=Wzór", "--column", "emotion=Uczucie")
    assert status and "no column 'Uczucie'" in error
