"""Causal language models of two families, with random weights and a byte-level tokenizer."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers


def byte_pair_tokenizer(texts, size=900):
    pieces = Tokenizer(models.BPE())
    pieces.pre_tokenizer, pieces.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=["<|end|>"], initial_alphabet=alphabet, show_progress=False
    )
    pieces.train_from_iterator(texts, trainer)
    return hf.PreTrainedTokenizerFast(tokenizer_object=pieces, eos_token="<|end|>")


def write_language_model(folder, family, texts):
    tokenizer = byte_pair_tokenizer([*texts, *["Quizzical zebras juggle xylophones"] * 3])
    common = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.15}
    common |= {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = {
        "llama": hf.LlamaConfig(**common, intermediate_size=64, num_key_value_heads=1),
        "gpt2": hf.GPT2Config(**common, max_position_embeddings=128),
    }[family]
    torch.manual_seed(0)
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
