"""Before the first step: what a new speaker counts from the training set, and a trial of its settings."""

from typing import Any

import numpy as np
import torch

from artemis_hf.errors import InputError, one_line
from artemis_hf.models.modeling_speaker import TrainingCaptions
from artemis_hf.training.batching import CaptionBatches

_TUNED_PAINTINGS = 128  # a tuned encoder has no cache, and its features will move anyway


@torch.no_grad()
def fit_speaker(model: Any, batches: CaptionBatches, seed: int) -> None:
    examples, read = batches.examples, batches.image_inputs
    paintings = sorted(set(examples.captions.paintings))
    cached = all(name.endswith("features") for name in read.readers)
    if model.fit_paintings is not None:
        order = np.random.default_rng(seed).permutation(len(paintings))
        paintings = [paintings[index] for index in order[: model.fit_paintings if cached else _TUNED_PAINTINGS]]

    model.eval()
    features = read.features(model, [batches.images[painting] for painting in paintings])
    rows = {painting: row for row, painting in enumerate(paintings)}
    captions = TrainingCaptions(
        paintings=torch.tensor([rows.get(painting, -1) for painting in examples.captions.paintings]),
        emotions=torch.tensor(examples.captions.emotions),
        tokens=torch.from_numpy(examples.tokens),
        starts=torch.from_numpy(examples.starts),
    )
    model.fit(features, captions)


def try_generating(model: Any, batches: CaptionBatches) -> None:
    """Most `generation` settings are checked only in use, which would be after hours of training."""
    inputs = batches.image_inputs([batches.images[batches.examples.captions.paintings[0]]])
    try:
        model.eval().generate(**inputs, emotion_ids=torch.tensor([0]))
    except (TypeError, ValueError) as error:
        raise InputError(f"The recipe's `generation` settings do not work: {one_line(error)}") from error
