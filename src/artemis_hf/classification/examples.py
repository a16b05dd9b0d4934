"""What a classifier learns from, as batches for the training loop, and how good its answers are."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch.nn import functional

from artemis_hf.data.tables import read_headless
from artemis_hf.emotions import majority
from artemis_hf.errors import InputError
from artemis_hf.features.extraction import StoredImage
from artemis_hf.training.batching import Batches, sorted_batches

GOEMOTIONS_LABELS = tuple(
    "admiration amusement anger annoyance approval caring confusion curiosity desire disappointment disapproval "  # noqa: SIM905
    "disgust embarrassment excitement fear gratitude grief joy love nervousness optimism pride realization relief "
    "remorse sadness surprise neutral".split()
)
_GOEMOTIONS_FILES = {"train": "train.tsv", "validation": "dev.tsv", "test": "test.tsv"}
_GOEMOTIONS_SOURCE = "https://github.com/google-research/google-research/tree/master/goemotions/data"

_IDS = re.compile(r"[0-9]{1,2}(, ?[0-9]{1,2})*")


def read_goemotions(folder: Path, split: str) -> tuple[list[str], np.ndarray]:
    """A split as Demszky et al. (ACL 2020) publish it: the texts, and for each a row of 28 zeros and ones."""
    path = folder / _GOEMOTIONS_FILES[split]
    if not path.is_file():
        raise InputError(f"There is no {path}. Give a folder with train.tsv and dev.tsv from {_GOEMOTIONS_SOURCE}.")
    texts: list[str] = []
    labels = []
    for line, (text, ids, *_) in read_headless(path, "\t", columns=2):
        ids = ids.strip()
        if not texts and ids.lower() in ("label", "labels"):
            continue
        if not _IDS.fullmatch(ids) or max(numbers := [int(id_) for id_ in ids.split(",")]) >= len(GOEMOTIONS_LABELS):
            raise InputError(f"{path}, line {line}: {ids[:40]!r} is not label ids from 0 to 27, such as 3,12. Fix it.")
        texts.append(text.strip())
        labels.append([index in numbers for index in range(len(GOEMOTIONS_LABELS))])
    if not texts:
        raise InputError(f"{path} is empty. Give the file from {_GOEMOTIONS_SOURCE}.")
    return texts, np.array(labels, np.float32)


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


def single_label_scores(logits: torch.Tensor, votes: np.ndarray) -> dict[str, float]:
    """`nll` against each row's share of votes, and `accuracy` on the `items` that have an untied majority."""
    shares = torch.from_numpy(votes / votes.sum(1, keepdims=True)).float()
    scores = {"nll": functional.cross_entropy(logits, shares).item()}
    pairs = zip(logits.argmax(1).tolist(), map(majority, votes.tolist()), strict=True)
    if hits := [guess == winner for guess, winner in pairs if winner is not None]:
        scores |= {"accuracy": sum(hits) / len(hits), "items": len(hits)}
    return scores


def multi_label_scores(logits: torch.Tensor, labels: np.ndarray, thresholds: list[float]) -> dict[str, float]:
    said, true = logits.sigmoid().numpy() >= np.array(thresholds), labels.astype(bool)
    f1 = 2 * (said & true).sum(0) / np.maximum(said.sum(0) + true.sum(0), 1)
    nll = functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels)).item()
    return {"nll": nll, "macro_f1": float(f1.mean()), "items": len(labels)}


def best_thresholds(logits: torch.Tensor, labels: np.ndarray) -> list[float]:
    """For each label, the probability in steps of 0.01 with the best F1; the middle one of equals."""
    steps = np.arange(1, 100) / 100
    thresholds = []
    for chances, true in zip(logits.sigmoid().numpy().T, labels.astype(bool).T, strict=True):
        said = chances >= steps[:, None]  # [steps, rows]
        f1 = 2 * (said & true).sum(1) / np.maximum(said.sum(1) + true.sum(), 1)
        best = steps[f1 == f1.max()]
        thresholds.append(float(best[len(best) // 2]))
    return thresholds
