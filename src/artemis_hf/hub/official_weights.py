"""The authors' state dicts as ours: the sizes that they imply, and the same weights under our names."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

Weights = Mapping[str, Tensor]

_RESNET = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}
# By the convolutions in a block, and the blocks in each stage.
_RESNET_NAMES: dict[tuple[int, tuple[int, ...]], str] = {
    (2, (2, 2, 2, 2)): "resnet18",
    (2, (3, 4, 6, 3)): "resnet34",
    (3, (3, 4, 6, 3)): "resnet50",
    (3, (3, 4, 23, 3)): "resnet101",
    (3, (3, 8, 36, 3)): "resnet152",
}
_SAT = {
    "word_embedding": "word_embedding",
    "auxiliary_net.0": "emotion_embedding",
    "attention.encoder_att": "attention_key",
    "attention.decoder_att": "attention_query",
    "attention.full_att": "attention_score",
    "init_h": "initial_hidden",
    "init_c": "initial_cell",
    "f_beta": "context_gate",
    "next_word": "lm_head",
}
_M2 = [
    (r"^encoder\.fc\.", "projections.0."),
    (r"^encoder\.layer_norm\.", "input_norm."),
    (r"^(en|de)coder\.layers\.", r"\1coder_layers."),
    (r"^decoder\.word_emb\.", "word_embedding."),
    (r"^decoder\.pos_emb\.", "positions."),
    (r"^decoder\.fc\.", "lm_head."),
    (r"\.mhatt\.attention\.m_k$", ".memory_keys"),
    (r"\.mhatt\.attention\.m_v$", ".memory_values"),
    (r"\.attention\.fc_q\.", ".query."),
    (r"\.attention\.fc_k\.", ".key."),
    (r"\.attention\.fc_v\.", ".value."),
    (r"\.attention\.fc_o\.", ".output."),
    (r"\.mhatt\.", ".attention."),
    (r"\.self_att\.", ".self_attention."),
    (r"\.enc_att\.", ".cross_attention."),
    (r"\.pwff\.fc1\.", ".pwff.expand."),
    (r"\.pwff\.fc2\.", ".pwff.contract."),
    (r"\.pwff\.", ".feed_forward."),
    (r"\.layer_norm\.", ".norm."),
]


def resnet_name(official: Weights) -> str | None:
    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(rf"encoder\.resnet\.{pattern}\.weight", key)) for key in official)

    blocks = tuple(count(rf"{stage}\.\d+\.conv1") for stage in "4567")
    return _RESNET_NAMES.get((count(r"4\.0\.conv\d"), blocks))


def sat_settings(official: Weights) -> dict[str, Any]:
    attention_size, hidden_size = official["decoder.attention.decoder_att.weight"].shape
    word_size = official["decoder.word_embedding.weight"].shape[1]
    return {"word_size": word_size, "hidden_size": hidden_size, "attention_size": attention_size}


def sat_weights(official: Weights) -> dict[str, Tensor]:
    weights = {}
    for key, tensor in official.items():
        module, _, kind = key.removeprefix("decoder.").rpartition(".")
        if match := re.fullmatch(r"encoder\.resnet\.(\d)\.(.+)", key):
            weights[f"encoder.backbone.timm_model.{_RESNET[match[1]]}.{match[2]}"] = tensor
        elif module != "decode_step":
            weights[f"{_SAT[module]}.{kind}"] = tensor
    # The cell's input is the word, the context and the emotion, in that order.
    inputs = official["decoder.decode_step.weight_ih"]
    word, context = weights["word_embedding.weight"].shape[1], weights["attention_key.weight"].shape[1]
    if inputs.shape[1] > word + context:
        weights["lstm_emotion.weight"] = inputs[:, word + context :]
    return weights | {
        "lstm_word.weight": inputs[:, :word],
        "lstm_word.bias": official["decoder.decode_step.bias_ih"],
        "lstm_context.weight": inputs[:, word : word + context],
        "lstm_hidden.weight": official["decoder.decode_step.weight_hh"],
        "lstm_hidden.bias": official["decoder.decode_step.bias_hh"],
    }


def m2_settings(official: Weights) -> dict[str, Any]:
    """All but the number of heads, which no shape tells."""
    _, memory_slots, hidden_size = official["encoder.layers.0.mhatt.attention.m_k"].shape
    layers = [key.split(".")[0] for key in official if key.endswith("pwff.fc1.weight")]
    return {
        "hidden_size": hidden_size,
        "intermediate_size": len(official["encoder.layers.0.pwff.fc1.weight"]),
        "encoder_layers": layers.count("encoder"),
        "num_hidden_layers": layers.count("decoder"),
        "memory_slots": memory_slots,
        "max_positions": len(official["decoder.pos_emb.weight"]) - 1,
        "mask_padding": False,
    }


def m2_weights(official: Weights, emotion: Weights | None = None) -> dict[str, Tensor]:
    """`emotion` is the separate state dict of a grounded model's emotion layer."""
    weights = {}
    for key, tensor in official.items():
        if ".running_" not in key:  # their decoding cache
            for pattern, replacement in _M2:
                key = re.sub(pattern, replacement, key)
            weights[re.sub(r"fc_alpha(\d)", lambda match: f"gates.{int(match[1]) - 1}", key)] = tensor
    if emotion is not None:
        both, size = weights["projections.0.weight"], len(emotion["0.weight"])
        weights["projections.0.weight"], weights["emotion_projection.weight"] = both[:, :-size], both[:, -size:]
        weights["emotion_embedding.weight"], weights["emotion_embedding.bias"] = emotion["0.weight"], emotion["0.bias"]
    return weights
