"""What a classifier learns from, as batches for the training loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from artemis_hf.features.extraction import StoredImage
from artemis_hf.training.batching import Batches, sorted_batches


class LabelledBatches(Batches):
    labels: np.ndarray  # [rows, labels]: votes, or zeros and ones

    @torch.no_grad()
    def logits(self, model: Any, batch_size: int, accelerator: Accelerator) -> torch.Tensor:
        """For every row, in order. All processes call this and share the work."""
        result = torch.zeros(self.labels.shape, device=accelerator.device)
        for pieces in self.load(sorted_batches(self.targets, batch_size), accelerator):
            for piece in pieces:
                logits = model(**piece.inputs).logits.float()
                if piece.row_share:
                    result[piece.rows] = logits
        return accelerator.reduce(result, "sum").cpu()


@dataclass
class ImageBatches(LabelledBatches):
    images: Sequence[StoredImage]
    labels: np.ndarray
    input_name: str
    read: Callable[[Sequence[StoredImage]], torch.Tensor]

    @property
    def targets(self) -> np.ndarray:
        return np.ones(len(self.images), int)

    def inputs(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        return {self.input_name: self.read([self.images[row] for row in rows])}


class TextBatches(LabelledBatches):
    def __init__(self, texts: list[str], labels: np.ndarray, tokenizer: Any) -> None:
        self.labels, self.pad_id = labels, tokenizer.pad_token_id
        self.ids = [np.array(row, np.int32) for row in tokenizer(texts, truncation=True)["input_ids"]]

    @property
    def targets(self) -> np.ndarray:
        return np.array([len(row) for row in self.ids])

    def inputs(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        ids = [torch.from_numpy(self.ids[row]).long() for row in rows]
        return {
            "input_ids": torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=self.pad_id),
            "attention_mask": torch.nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        }
