"""The features of some training paintings, kept with a speaker: contrastive decoding finds look-alikes among them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from artemis_hf.errors import InputError, one_line
from artemis_hf.pretrained import model_file
from artemis_hf.training.batching import CaptionBatches

KNOWN_PAINTINGS = "paintings.safetensors"
_MOST_PAINTINGS, _MOST_VALUES = 1024, 2**24  # 32 MB

Features = dict[str, torch.Tensor]


@torch.no_grad()
def sample_paintings(model: Any, batches: CaptionBatches, seed: int) -> Features:
    names = sorted(set(batches.examples.captions.paintings))
    order = np.random.default_rng(seed).permutation(len(names))[:_MOST_PAINTINGS]
    parts: list[Features] = []
    for rows in np.array_split(order, -(-len(order) // 16)):
        features = batches.image_inputs.features(model, [batches.images[names[row]] for row in rows])
        parts.append({name: value.to("cpu", torch.float16) for name, value in features.items()})
        if sum(value.numel() for part in parts for value in part.values()) >= _MOST_VALUES:
            break
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def load_paintings(source: str | Path) -> Features | None:
    if (path := model_file(source, KNOWN_PAINTINGS)) is None:
        return None
    try:
        return load_file(str(path))
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)} Restore it, or train again.") from error
