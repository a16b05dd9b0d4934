"""Turns a checkpoint of the ArtEmis authors into a speaker folder."""

import json
import logging
import pickle
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from artemis_hf.captioning.records import RECORD, UNFINISHED, Record, load_record
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError, one_line
from artemis_hf.features.region_files import read_pickle
from artemis_hf.models.tokenization_words import SPECIAL_TOKENS
from artemis_hf.training.assembly import Assembly
from artemis_hf.training.checkpoints import require_model_folder, saving_model, write_speaker_card
from artemis_hf.training.recipe import load_recipe

_M2_FEATURE_SIZE, _M2_EMOTION_SIZE, _M2_HIDDEN_SIZE, _M2_HEADS = 2048, 10, 512, 8
_SAT_IMAGE_SIZE, _SAT_SETTINGS = 256, "config.json.txt"
logger = logging.getLogger(__name__)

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


def import_official(
    checkpoint: str | Path,
    vocabulary: str | Path,
    out: str | Path,
    *,
    emotion_encoder: str | Path | None = None,
    image_size: int | None = None,
    heads: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Convert a SAT or M² checkpoint of the ArtEmis authors into a speaker folder, and return that folder.

    Args:
        checkpoint: SAT's `best_model.pt`, or M²'s `NAME_best.pth`.
        vocabulary: The vocabulary that it was trained with: `vocabulary.pkl` or `vocab_NAME.pkl`.
        out: The model folder to write.
        emotion_encoder: The `NAME_emo_best.pth` of a grounded M².
        image_size: The side of a SAT's input images, in pixels. By default it is read from a `config.json.txt` beside
            the checkpoint or one folder above, or else it is 256.
        heads: The number of an M²'s attention heads, which its weights do not tell. By default it is the authors' 8.
        overwrite: Replace a trained model or an unfinished run in `out`. An earlier import is replaced anyway.
    """
    folder = Path(out)
    require_model_folder(folder)
    earlier = load_record(folder) if folder.is_dir() else None
    if not overwrite and ((earlier and earlier.dataset) or (folder / UNFINISHED).exists()):
        raise InputError(
            f"{folder} holds a trained model or an unfinished run. Choose another --out, or add --overwrite."
        )
    official, words = _read_weights(Path(checkpoint)), _read_words(Path(vocabulary))
    emotion = None if emotion_encoder is None else _read_weights(Path(emotion_encoder))
    name = "sat" if "decoder.decode_step.weight_ih" in official else "m2"
    if name == "sat" and emotion is not None:
        raise InputError(f"{checkpoint} is a SAT, which holds its own emotion layer. Leave --emotion-encoder out.")
    if (heads if name == "sat" else image_size) is not None:
        raise InputError(f"{checkpoint} has no use for {'--heads' if name == 'sat' else '--image-size'}. Leave it out.")
    try:
        weights = sat_weights(official) if name == "sat" else m2_weights(official, emotion)
        settings = _sat_recipe(official, Path(checkpoint), image_size) if name == "sat" else _m2_recipe(official, heads)
        known_words = len(weights["word_embedding.weight"])
        feature_size = weights["projections.0.weight"].shape[1] if name == "m2" else None
    except InputError:
        raise
    except (KeyError, ValueError) as error:
        raise InputError(f"{checkpoint} does not have the layout of the authors' SAT or M² (at {error}).") from error
    if known_words != len(words):
        raise InputError(
            f"{vocabulary} has {len(words):,} words and {checkpoint} has {known_words:,}. "
            "Give the vocabulary that the model was trained with: one that is built again can differ."
        )
    if emotion is None and feature_size == _M2_FEATURE_SIZE + _M2_EMOTION_SIZE:
        raise InputError(f"{checkpoint} is a grounded M². Give its NAME_emo_best.pth with --emotion-encoder.")

    recipe = load_recipe(name, "paper", settings | {"grounded": "emotion_embedding.weight" in weights})
    model, processor = Assembly(recipe).new(words, list(EMOTIONS) if recipe.grounded else None, feature_size)
    _load(model, weights, Path(checkpoint))
    record = asdict(Record(name, recipe.model_dump(mode="json")))
    with saving_model(folder, model, processor, RECORD, record) as draft:
        write_speaker_card(draft, folder.resolve().name, model, record)
    return folder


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


def _sat_recipe(official: Weights, checkpoint: Path, image_size: int | None) -> dict[str, Any]:
    if (resnet := resnet_name(official)) is None:
        raise InputError(f"The encoder in {checkpoint} is not a whole ResNet-18, 34, 50, 101 or 152. Give one that is.")
    stated = _sat_image_settings(checkpoint)
    if image_size is None and "image_size" not in stated:
        logger.warning(
            f"No {_SAT_SETTINGS} near {checkpoint} gives its image size, so it is taken to be the authors' "
            f"{_SAT_IMAGE_SIZE} px. For another, add --image-size."
        )
    given = {} if image_size is None else {"image_size": image_size}
    # The checkpoint holds the encoder, so nothing is downloaded.
    encoder = {"name": f"timm/{resnet}.tv_in1k", "pretrained": False, "image_size": _SAT_IMAGE_SIZE} | stated | given
    return {"config": sat_settings(official), "encoder": encoder}


def _sat_image_settings(checkpoint: Path) -> dict[str, Any]:
    """From the arguments that the authors' training saves, one folder above the checkpoint."""
    near = (folder / _SAT_SETTINGS for folder in checkpoint.absolute().parents[:2])
    if (path := next(filter(Path.is_file, near), None)) is None:
        return {}
    try:
        arguments = dict(json.loads(path.read_bytes()))
        sizes = {"image_size": arguments.get("img_dim"), "grid_size": arguments.get("atn_spatial_img_size")}
        settings: dict[str, Any] = {name: int(size) for name, size in sizes.items() if size is not None}
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"Cannot read the run's settings in {path}: {one_line(error)} Mend it, or move it.") from error
    logger.info(f"The image settings are read from {path}.")
    return settings | {"resample": "lanczos" if arguments.get("lanczos", True) else "bilinear"}


def _m2_recipe(official: Weights, heads: int | None) -> dict[str, Any]:
    config = m2_settings(official)
    size, count = config["hidden_size"], _M2_HEADS if heads is None else heads
    if count < 1 or size % count:
        raise InputError(f"This M² is {size} wide, which {count} heads do not divide. Give their number with --heads.")
    if heads is None and size != _M2_HIDDEN_SIZE:
        logger.warning(f"This M² is {size} wide. It gets the authors' {_M2_HEADS} heads, unless you add --heads.")
    return {"config": config | {"num_attention_heads": count}}


def _load(model: Any, weights: Weights, checkpoint: Path) -> None:
    try:
        missing, unexpected = model.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise InputError(f"{checkpoint} has other sizes than the authors' models: {one_line(error)}") from error
    if odd := [key for key in missing if not key.startswith("standardizer.")] + unexpected:
        raise InputError(f"{checkpoint} lacks or adds {len(odd)} weights, such as {odd[0]}. Give a whole checkpoint.")


def _read_weights(path: Path) -> Weights:
    # The scores and random state saved beside the weights are NumPy values, under NumPy 1's names.
    rebuild_array, rebuild_scalar = np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0]
    allowed: list[Any] = [np.ndarray, np.dtype, np.dtypes.Float64DType, np.dtypes.Float32DType, np.dtypes.UInt32DType]
    for function, name in ((rebuild_array, "_reconstruct"), (rebuild_scalar, "scalar")):
        allowed += [function, (function, f"numpy.core.multiarray.{name}")]
    try:
        with torch.serialization.safe_globals(allowed):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        raise InputError(f"{path} is damaged, or holds more than weights and numbers, so it is not loaded.") from error
    weights = content.get("model", content.get("state_dict", content)) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not weights:
        raise InputError(f"{path} holds no state dict. Give best_model.pt or NAME_best.pth.")
    return {key: tensor for key, tensor in weights.items() if isinstance(tensor, Tensor)}


def _read_words(path: Path) -> list[str]:
    content = read_pickle(path, stand_ins=("Vocabulary", "Vocab", "_default_unk_index"))
    ids = getattr(content, "word2idx", None)
    words = sorted(ids, key=ids.__getitem__) if isinstance(ids, dict) else getattr(content, "itos", None)
    words = ["<sos>" if word == "<bos>" else word for word in words] if isinstance(words, list) else []
    if not all(isinstance(word, str) for word in words) or not set(SPECIAL_TOKENS.values()) <= set(words):
        raise InputError(f"{path} is not one of the authors' vocabularies. Give vocabulary.pkl or vocab_NAME.pkl.")
    return words
