"""Before the first step: what a new speaker counts from the training set, and a trial of its settings."""

from typing import Any

import numpy as np
import torch

from artemis_hf.errors import InputError, one_line
from artemis_hf.features.extraction import StoredImage
from artemis_hf.models.modeling_speaker import TrainingCaptions
from artemis_hf.training.batching import CaptionBatches

_SAMPLE, _BATCH = 2048, 256
_TUNED_SAMPLE = 128  # a tuned encoder has no cache, and its features will move anyway


@torch.no_grad()
def fit_speaker(model: Any, batches: CaptionBatches, seed: int) -> None:
    paintings, captions = _training_set(batches)
    cached = all(name.endswith("features") for name in batches.image_inputs.readers)
    order = np.random.default_rng(seed).permutation(len(paintings))[: _SAMPLE if cached else _TUNED_SAMPLE]
    model.eval().fit(batches.image_inputs.features(model, [paintings[index] for index in order]), captions)


@torch.no_grad()
def memorize_paintings(model: Any, batches: CaptionBatches) -> None:
    paintings, captions = _training_set(batches)
    parts = (paintings[start : start + _BATCH] for start in range(0, len(paintings), _BATCH))
    model.eval().memorize((batches.image_inputs.features(model, part)["features"] for part in parts), captions)


def _training_set(batches: CaptionBatches) -> tuple[list[StoredImage], TrainingCaptions]:
    examples = batches.examples
    rows = {painting: row for row, painting in enumerate(sorted(set(examples.captions.paintings)))}
    return [batches.images[painting] for painting in rows], TrainingCaptions(
        paintings=torch.tensor([rows[painting] for painting in examples.captions.paintings]),
        emotions=torch.tensor(examples.captions.emotions),
        tokens=torch.from_numpy(examples.tokens),
        starts=torch.from_numpy(examples.starts),
    )


def try_generating(model: Any, batches: CaptionBatches) -> None:
    """Most `generation` settings are checked only in use, which would be after hours of training."""
    inputs = batches.image_inputs([batches.images[batches.examples.captions.paintings[0]]])
    try:
        model.eval().generate(**inputs, emotion_ids=torch.tensor([0]))
    except (TypeError, ValueError) as error:
        raise InputError(f"The recipe's `generation` settings do not work: {one_line(error)}") from error
