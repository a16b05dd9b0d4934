"""Judges with random weights."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoModel,
    CLIPConfig,
    CLIPImageProcessor,
    CLIPProcessor,
    PreTrainedTokenizerFast,
    SiglipConfig,
    SiglipImageProcessor,
    SiglipProcessor,
)

_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def _tokenizer(texts):
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    pieces.train_from_iterator(
        texts, trainers.BpeTrainer(special_tokens=["<end>"], initial_alphabet=alphabet, show_progress=False)
    )
    pieces.post_processor = processors.TemplateProcessing(single="$A <end>", special_tokens=[("<end>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=pieces, bos_token="<end>", eos_token="<end>", pad_token="<end>")


def write_image_text_model(folder, family, texts):
    torch.manual_seed(0)
    tokenizer = _tokenizer([text.lower() for text in texts])
    ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    text = _TOWER | ids | {"vocab_size": len(tokenizer), "max_position_embeddings": 24}
    towers = {"text_config": text, "vision_config": _TOWER | {"image_size": 32, "patch_size": 8}}
    if family == "siglip":
        config, images = SiglipConfig(**towers), SiglipImageProcessor(size={"height": 32, "width": 32})
    else:
        config = CLIPConfig(**towers, projection_dim=8)
        images = CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    AutoModel.from_config(config).save_pretrained(folder)
    (SiglipProcessor if family == "siglip" else CLIPProcessor)(images, tokenizer).save_pretrained(folder)
    return str(folder)
