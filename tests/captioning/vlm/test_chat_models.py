import json

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.vlm.modeling import load_chat_model
from artemis_hf.captioning.vlm.processing import VlmConfig, finish_sentence
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.evaluation import evaluate


def stock_inputs(processor, image, question, answer, size):
    picture = {"type": "image", "image": image.resize((size, size), Image.Resampling.LANCZOS)}
    turns = [
        {"role": "user", "content": [picture, {"type": "text", "text": question}]},
        {"role": "assistant", "content": [{"type": "text", "text": answer}]},
    ]
    return processor.apply_chat_template(
        turns, continue_final_message=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


@pytest.mark.parametrize("family", ["idefics3", "llava", "qwen3_vl"])
def test_an_untrained_model_describes_and_then_explains_as_stock_transformers_does(tiny, family):
    speaker = Speaker.load(tiny.chat_model(family), float32=True)
    model = AutoModelForImageTextToText.from_pretrained(tiny.chat_model(family))
    one_tile = {"do_image_splitting": False, "size": {"longest_edge": 512}} if family == "idefics3" else {}
    processor = AutoProcessor.from_pretrained(tiny.chat_model(family), **one_tile)
    speaker.model.generation_config.max_new_tokens = 4

    def go_on(image, question, answer):
        inputs = stock_inputs(processor, image, question, answer, 512)
        ids = model.generate(**inputs, max_new_tokens=4, min_new_tokens=4, no_repeat_ngram_size=4, do_sample=False)
        return processor.decode(ids[0, -4:], skip_special_tokens=True)

    images, expected = tiny.images(2), []
    for image in images:
        shown = go_on(image, "Describe this picture in one sentence.", "The picture shows")
        description = f"The picture shows {finish_sentence(' '.join(shown.split()))}"
        for feeling in ("afraid", "curious"):  # their prompts differ in length
            question = f"Describe this picture, then say what in it makes you feel {feeling}."
            opening = f"It makes me feel {feeling} because the"
            expected.append(opening + go_on(image, question, f"{description} {opening}"))
    captions = speaker.caption(images, ["fear", "something else"], max_new_tokens=4)
    assert not speaker.trained
    assert [caption.text for caption in captions] == [finish_sentence(" ".join(text.split())) for text in expected]


@pytest.mark.parametrize("family", ["idefics3", "llava"])
def test_packed_captions_have_the_losses_of_separate_conversations(tiny, family):
    config = VlmConfig(question="Why {emotion} here?", opening="", image_size=64, trained=True)
    model, processor = load_chat_model(tiny.chat_model(family), config, torch.float32)
    images = tiny.images(2)
    features = model.encoder(processor.image_processor(images).pixel_values)
    texts = st.sampled_from(["The sky is dark.", "Red", "A boat on calm water makes me glad."])

    @settings(max_examples=8)
    @given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0, 6, 8]), texts), min_size=1, max_size=6))
    @torch.no_grad()
    def check(rows):
        rows = [*rows, (1, 0, "Blue")]
        expected = []
        for image, emotion, text in rows:
            inputs = stock_inputs(processor.chat, images[image], f"Why {EMOTIONS[emotion]} here?", text, 64)
            answer = processor.chat.tokenizer(f" {text}<end>", add_special_tokens=False).input_ids
            logits = model.chat(**inputs).logits[0, -len(answer) :]
            expected.append(torch.nn.functional.cross_entropy(logits, torch.tensor(answer), reduction="sum").item())
        owners, emotions, captions = zip(*rows, strict=True)
        ids = [torch.tensor(row) for row in processor.tokenizer(captions)["input_ids"]]
        labels = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=-100)
        found = model(labels, features, labels, torch.tensor(emotions), torch.tensor(owners)).caption_losses
        assert found.tolist() == pytest.approx(expected, rel=1e-4)

    check()
    assert model.why_no_likelihoods() is None


def test_a_model_whose_captions_cannot_share_an_image_is_not_tuned(tiny, tmp_path):
    with pytest.raises(InputError, match="cannot be tuned"):
        tiny.train("vlm", tmp_path / "out", {"encoder.name": tiny.chat_model("qwen3_vl")})


def test_a_caption_that_spells_a_special_token_is_text(tiny):
    tokenizer = Speaker.load(tiny.chat_model()).processor.tokenizer
    (ids,) = tokenizer(["An <image> with no <end>"])["input_ids"]
    assert ids.count(2) == 1 and 3 not in ids
    assert tokenizer.stock.decode(ids, skip_special_tokens=True) == " An <image> with no <end>"


@pytest.mark.parametrize(
    ("cut", "finished"),
    [
        ("It is dark. The man in", "It is dark."),
        ("I feel sad because the sky is grey, and the", "I feel sad because the sky is grey."),
        ("Oh, I feel sad because the boat lies on the", "Oh, I feel sad because the boat lies."),
        ("It is 3.5 metres of", "It is 3.5 metres."),
    ],
)
def test_a_sentence_that_ran_out_of_tokens_is_finished(cut, finished):
    assert finish_sentence(cut) == finished


def test_the_command_says_that_a_chat_model_is_untrained_and_predicts_for_it(tiny, cli, monkeypatch):
    monkeypatch.setattr("artemis_hf.captioning.classifier.ZERO_SHOT", str(tiny.classifier("image-emotion")))
    status, out, error = cli("caption", tiny.files()[0], "--model", tiny.chat_model("llava"), "--json")
    row = json.loads(out)
    assert status == 0 and "only prompted" in error and "predicted by" in error
    assert row["predicted"] and row["emotion"] == max(EMOTIONS, key=row["probabilities"].get)


def test_an_untrained_model_is_evaluated(tiny):
    summary = evaluate(tiny.chat_model("llava"), tiny.dataset, metrics=["bleu"], paintings=1)
    assert [row["name"] for row in summary["models"]] == ["llava"]
    assert any("not trained on ArtEmis" in note for note in summary["notes"])
