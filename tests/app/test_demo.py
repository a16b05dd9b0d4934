import base64
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from playwright.sync_api import expect

from artemis_hf.app import serve_demo
from artemis_hf.app.browsing import Browser
from artemis_hf.app.gallery import DemoGallery
from artemis_hf.app.markup import fragment
from artemis_hf.app.pictures import shades
from artemis_hf.app.speakers import Speakers, finished_runs
from artemis_hf.captioning import Attention, Speaker
from artemis_hf.contrast import build_index, find_opposites
from artemis_hf.data import open_image
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError


@pytest.fixture
def demo(tiny, port, tmp_path, monkeypatch):
    """Starts the demo on the tiny models, and gives its address."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    monkeypatch.setattr("artemis_hf.app.browsing.SENTENCE_ENCODER", tiny.bert)
    running = []

    def start(**options):
        models = [tiny.speaker("sat"), tiny.speaker("nn")]
        helpers = {"classifier": str(tiny.classifier("image-emotion")), "vlm": tiny.chat_model("llava")}
        gallery = {"dataset": tiny.dataset, "index": tiny.index.folder}
        running.append(serve_demo(models, port=port, block=False, **helpers | gallery | options))
        return f"http://127.0.0.1:{port}"

    yield start
    for pages in running:
        pages.close(verbose=False)


@pytest.fixture
def photo(tiny, tmp_path):
    tiny.images(1)[0].rotate(90).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_a_visitor_gets_captions_attention_opposites_and_messages(tiny, demo, page, photo, tmp_path):
    page.goto(demo())
    explain, result = page.get_by_role("button", name="Explain"), page.locator("#captions")
    explain.click()
    expect(result).to_contain_text("There is no picture yet")

    page.locator("#caption-examples img").first.click()
    expect(page.locator("#caption-image img")).to_be_visible()
    explain.click()
    expect(result).to_contain_text("sat (synthetic gallery)")
    expect(result.locator(".chances i")).to_have_count(9)
    expect(result.locator(".looks img")).to_have_count(len(result.locator("q").inner_text().replace("'", " ").split()))
    expect(result.locator(".looks img").first).to_be_visible()

    (tmp_path / "<b>broken.jpg").write_bytes(tiny.files()[0].read_bytes()[:300])
    for file, said in [(tmp_path / "<b>broken.jpg", "broken.jpg is"), (photo, "not trained on ArtEmis")]:
        page.locator("#caption-image").get_by_label("Remove Image").click()
        page.locator("#caption-image input[type=file]").set_input_files(file)
        expect(page.locator("#caption-image img")).to_be_attached()
        explain.click()
        expect(result).to_contain_text(said)
    expect(result).to_contain_text("sat knows only the synthetic gallery")
    expect(result.locator("q")).to_contain_text("feel")

    page.get_by_role("tab", name="Opposite emotion").click()
    page.locator("#opposite-image input[type=file]").set_input_files(photo)
    expect(page.locator("#opposite-image img")).to_be_visible()
    page.get_by_role("button", name="Find opposites").click()
    expect(page.locator("#opposites .cards .explanation").first).to_be_visible()
    expect(page.locator("#opposites .cards img").first).to_have_js_property("naturalWidth", 32)

    page.get_by_role("tab", name="Explore").click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#rows")).to_contain_text("Page 2 of")
    page.get_by_label("Only contrastive pairs").check()
    expect(page.locator("#rows")).to_contain_text("Page 1 of")
    expect(page.locator("#rows .contrastive")).to_have_count(12)


def test_each_endpoint_answers_as_the_library_does(tiny, demo, photo, tmp_path):
    address = demo()
    client = Client(address, verbose=False)
    assert set(client.view_api(return_format="dict")["named_endpoints"]) == {"/caption", "/opposite", "/explore"}
    answer = client.predict(handle_file(tiny.files()[0]), "all", ["sat", "nn"], api_name="/caption")
    expected = [
        (name, caption.emotion, caption.text)
        for name in ("sat", "nn")
        for caption in Speaker.load(tiny.speaker(name)).caption(tiny.files()[0], "all")
    ]
    assert [(row["speaker"], row["emotion"], row["caption"]) for row in answer["captions"]] == expected
    answer = client.predict(image=handle_file(photo), api_name="/caption")
    assert answer["captions"][0]["speaker"] == "vlm" and sum(answer["distribution"].values()) == pytest.approx(1)

    found = client.predict(handle_file(photo), api_name="/opposite")
    direct = find_opposites(tiny.index, photo, count=6, classifier=tiny.classifier("image-emotion"))
    assert [row["painting_id"] for row in found["results"]] == [match.painting_id for match in direct.results] != []
    assert httpx.get(f"{address}/{found['results'][0]['image']}").headers["content-type"] == "image/jpeg"

    rows = [row for split in tiny.data.splits("full") for row in tiny.data.rows("full", split).to_pylist()]
    wanted = rows[-1]
    emotion = EMOTIONS[wanted["emotion"]]
    listed = client.predict(emotion=emotion, query=wanted["utterance"], api_name="/explore")
    assert (
        listed["total"] == listed["balance"]["All"][emotion] == sum(row["emotion"] == wanted["emotion"] for row in rows)
    )
    assert listed["rows"][0]["utterance"] == wanted["utterance"]

    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png")
    with pytest.raises(AppError, match=r"huge\.png is over the limit"):
        client.predict(handle_file(tmp_path / "huge.png"), api_name="/opposite")
    for private in (
        tiny.dataset / "README.md",
        tiny.speaker("nn") / "model.safetensors",
        tiny.index.folder / "vectors.npy",
    ):
        assert httpx.get(f"{address}/gradio_api/file={private}").status_code == 403


def test_twenty_clients_at_once_each_get_their_own_answer(tiny, demo):
    address = demo()
    requests = [(tiny.files()[number % 7], EMOTIONS[number % 9]) for number in range(20)]

    def ask(request):
        answer = Client(address, verbose=False).predict(
            handle_file(request[0]), request[1], ["nn"], api_name="/caption"
        )
        return answer["captions"][0]["emotion"], answer["captions"][0]["caption"]

    speaker = Speaker.load(tiny.speaker("nn"))
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(ask, requests)) == [(name, speaker.caption(file, name)[0].text) for file, name in requests]


def test_a_bare_folder_gets_predicted_labels(tiny, demo, photo, tmp_path, monkeypatch):
    def small(*arguments, **options):
        return build_index(*arguments, **options, encoder=tiny.vit, duplicate_similarity=1, float32=True)

    monkeypatch.setattr("artemis_hf.app.gallery.build_index", small)
    client = Client(demo(dataset=shutil.copytree(tiny.gallery.images, tmp_path / "mine"), index=None), verbose=False)
    results = client.predict(handle_file(photo), "positive", api_name="/opposite")["results"]
    assert results and all(row["predicted"] and row["explanation"] is None for row in results)
    assert client.predict(api_name="/explore")["total"] == 24
    with pytest.raises(AppError, match="no explanations"):
        client.predict(query="calm", api_name="/explore")


def test_uploads_go_to_a_speaker_of_real_data_if_there_is_one(tiny, tmp_path):
    real = shutil.copytree(tiny.speaker("nn"), tmp_path / "real")
    record = real / "training.json"
    record.write_text(record.read_text().replace('"synthetic": true', '"synthetic": false'))

    def chosen(sources, asked, synthetic_image):
        entries, message = Speakers(sources, "owner/chat").choose(asked, synthetic_image)
        return [entry.name for entry in entries], message is not None

    assert chosen([tiny.speaker("sat")], ["sat"], True) == (["sat"], False)
    assert chosen([tiny.speaker("sat")], ["sat"], False) == (["vlm"], True)
    assert chosen([tiny.speaker("sat"), real], ["sat"], False) == (["real"], True)
    assert chosen([tiny.speaker("sat"), real], ["real", "vlm"], False) == (["real", "vlm"], False)
    assert chosen([], [], False) == chosen([], "vlm", False) == (["vlm"], False)
    with pytest.raises(InputError, match="cannot answer for uploads"):
        Speakers([tiny.speaker("sat")], str(tiny.speaker("sat")))
    assert finished_runs(tmp_path) == [real]
    config = real / "config.json"
    config.write_text(config.read_text().replace('"kind": "grid"', '"kind": "precomputed"'))
    assert finished_runs(tmp_path) == []


def test_a_partial_index_holds_the_examples_and_a_mistyped_dataset_is_refused(tiny, tmp_path):
    examples = DemoGallery(tiny.dataset, None, None).examples(5)
    index = build_index(tiny.dataset, tmp_path / "index", encoder=tiny.vit, limit=5)
    assert sorted(index.row_of(Path(file)) for file in examples) == [0, 1, 2, 3, 4]
    assert index.paintings["painting_id"].to_pylist() != tiny.data.paintings()["painting_id"][:5].to_pylist()
    with pytest.raises(InputError, match="not a prepared dataset"):
        DemoGallery(tmp_path / "typo", index.folder, None)


def test_a_card_shows_users_text_as_text_and_wikiarts_names_as_titles():
    card = fragment("card", None, "Symbolism/arnold-bã¶cklin_the-isle", "awe", False, "<script>{{ 7 * 7 }}")
    assert "&lt;script&gt;{{ 7 * 7 }}" in card and "Arnold Böcklin, the isle" in card
    assert "&lt;b&gt;my_cat-1.jpg" in fragment("card", None, "<b>my_cat-1.jpg", None, False, None)


def test_pages_cover_every_row_once():
    count = 30
    columns = {
        "art_style": ["A", "B"] * 15,
        "emotion": ["awe", "fear", "fear"] * 10,
        "anchor_id": pa.nulls(count, pa.string()),
    }
    browser = Browser(pa.table(columns | {"utterance": list(map(str, range(count)))}))
    pages = [browser.page(print, "fear", None, False, " ", number) for number in (0, 99)]
    assert [(page.number, page.pages) for page in pages] == [(1, 2), (2, 2)]
    assert [int(row["utterance"]) for page in pages for row in page.rows] == [n for n in range(count) if n % 3]
    assert browser.page(print, None, "B", True, "", 1).rows == []


def test_the_part_that_was_looked_at_stays_bright(tmp_path):
    boxes = np.array([[0, 0, 0.5, 1], [0.5, 0, 1, 0.5], [0.5, 0.5, 1, 1]])
    ((_, address),) = shades(Attention(["sky"], np.array([[0.0, 1.0, 0.0]]), boxes))
    (tmp_path / "shade.png").write_bytes(base64.b64decode(address.partition(",")[2]))
    on_white = np.asarray(open_image(tmp_path / "shade.png"))[..., 0]
    assert on_white[2, -2] == 255 and on_white[2, 2] == on_white[-2, -2] < 60
