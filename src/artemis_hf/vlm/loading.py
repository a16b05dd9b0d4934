"""Loads a chat model as a speaker, untrained or with the adapter that tuning left."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from artemis_hf.features.encoders import quiet_loading
from artemis_hf.pretrained import hub_or_cache, load_whole
from artemis_hf.vlm.configuration import VlmConfig
from artemis_hf.vlm.modeling import VlmModel
from artemis_hf.vlm.processing import VlmProcessor


def load_chat_model(
    name: str | Path, config: VlmConfig, dtype: torch.dtype, trust_remote_code: bool = False
) -> tuple[VlmModel, VlmProcessor]:
    with hub_or_cache(name), quiet_loading():
        chat = load_whole(AutoModelForImageTextToText, name, trust_remote_code, dtype=dtype)
        stock = AutoProcessor.from_pretrained(name, trust_remote_code=trust_remote_code)
    if chat.config.is_encoder_decoder:
        raise ValueError("It is an encoder-decoder, not a chat model.")
    ends = chat.generation_config.eos_token_id
    processor = VlmProcessor(stock, config, ends if isinstance(ends, list) else [ends])
    return VlmModel(chat.eval().requires_grad_(False), processor, str(name)).eval(), processor


def load_tuned(
    source: str | Path, config: VlmConfig, dtype: torch.dtype, trust_remote_code: bool = False, trainable: bool = False
) -> tuple[VlmModel, VlmProcessor]:
    from peft import PeftConfig, PeftModel

    base: Any = PeftConfig.from_pretrained(str(source)).base_model_name_or_path
    model, processor = load_chat_model(base, config, dtype, trust_remote_code)
    model.adapted = PeftModel.from_pretrained(model.chat, str(source), is_trainable=trainable)
    if not trainable:
        model.adapted.merge_and_unload()
        model.adapted = None
    return model.eval(), processor
