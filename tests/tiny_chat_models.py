"""Chat models of three families that read images, with random weights."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from artemis_hf.emotions import EMOTIONS

_TEMPLATE = (
    "<start>{% for message in messages %}{{ message.role | capitalize }}: {% for part in message.content %}"
    "{{ 'IMAGE' if part.type == 'image' else part.text }}{% endfor %}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)
_SPECIAL = [
    "<pad>",
    "<start>",
    "<end>",
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    "<video>",
    "<(>",
    "<)>",
]
_LAYERS = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = _LAYERS | {"num_hidden_layers": 1, "initializer_range": 0.1}


def write_chat_model(folder, family, texts):
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    pieces.train_from_iterator([f" {text}" for text in [*texts, *EMOTIONS, "Why does painting evoke"]], trainer)
    names = {"image_token": "<image>", "video_token": "<video>", "vision_start_token": "<(>", "vision_end_token": "<)>"}
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=pieces, pad_token="<pad>", bos_token="<start>", eos_token="<end>", extra_special_tokens=names
    )
    text = _LAYERS | {"num_key_value_heads": 1, "vocab_size": len(tokenizer), "initializer_range": 0.15}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config, processor = {"idefics3": _idefics3, "llava": _llava, "qwen3_vl": _qwen3_vl}[family](tokenizer, text)
    torch.manual_seed(0)
    hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)


def _idefics3(tokenizer, text):
    vision = _VISION | {"image_size": 512, "patch_size": 16}
    config = hf.Idefics3Config(
        text_config=text | {"model_type": "llama"},
        vision_config=vision,
        scale_factor=2,
        image_token_id=3,
        pad_token_id=0,
    )
    images = hf.Idefics3ImageProcessor(max_image_size={"longest_edge": 512}, size={"longest_edge": 1024})
    template = _TEMPLATE.replace("IMAGE", "<image>")
    return config, hf.Idefics3Processor(images, tokenizer, image_seq_len=256, chat_template=template)


def _llava(tokenizer, text):
    vision = _VISION | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 16}
    config = hf.LlavaConfig(
        text_config=text | {"model_type": "llama"}, vision_config=vision, image_token_index=3, vision_feature_layer=-1
    )
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    settings = {"patch_size": 16, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    return config, hf.LlavaProcessor(images, tokenizer, chat_template=_TEMPLATE.replace("IMAGE", "<image>"), **settings)


def _qwen3_vl(tokenizer, text):
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 4, 4], "mrope_interleaved": True}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 48}
    config = hf.Qwen3VLConfig(
        text_config=text | {"head_dim": 24, "rope_parameters": rope},
        vision_config=vision | {"deepstack_visual_indexes": [0], "num_position_embeddings": 16},
        image_token_id=3,
        video_token_id=6,
        vision_start_token_id=7,
        vision_end_token_id=8,
    )
    images = hf.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 32**2, "longest_edge": 64**2})
    template = _TEMPLATE.replace("IMAGE", "<(><image><)>")
    return config, hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor(), chat_template=template)
