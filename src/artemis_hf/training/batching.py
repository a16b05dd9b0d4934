"""Which rows make up each step, and how a step is shared among processes and accumulation passes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, Dataset

from artemis_hf.devices import loader_workers
from artemis_hf.models.modeling_precision import to_device

_BUCKET_BATCHES = 50  # enough for even lengths, few enough that batches differ between epochs


def bucketed_batches(
    lengths: np.ndarray, batch_size: int, seed: Sequence[int], groups: np.ndarray | None = None
) -> list[np.ndarray]:
    """Every row once, in shuffled batches of similar length. Rows with the same number in `groups` stay together."""
    rng = np.random.default_rng(seed)
    if groups is None:
        order = rng.permutation(len(lengths))
    else:
        longest = np.zeros(groups.max() + 1, lengths.dtype)
        np.maximum.at(longest, groups, lengths)
        order, lengths = np.argsort(rng.permutation(len(longest))[groups], kind="stable"), longest[groups]
    buckets = _cut(order, batch_size * _BUCKET_BATCHES)
    batches = [batch for rows in buckets for batch in _cut(rows[np.argsort(lengths[rows], kind="stable")], batch_size)]
    return [batches[index] for index in rng.permutation(len(batches))]


def sorted_batches(lengths: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return _cut(np.argsort(lengths, kind="stable"), batch_size)


def _cut(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass(frozen=True)
class Piece:
    """The part of a step that one process runs in one pass.

    Weighted by their shares, the pieces' mean losses add up to the step's, however the step was cut.
    """

    rows: np.ndarray
    inputs: dict[str, torch.Tensor]
    token_share: float
    row_share: float


class Batches(ABC):
    """Turns lists of rows into tensors on the device."""

    @property
    @abstractmethod
    def targets(self) -> np.ndarray:
        """Each row's length in tokens. Rows of like length share a batch."""

    @property
    def groups(self) -> np.ndarray | None:
        """If rows that share work should share a batch, the number of each one's group."""
        return None

    @abstractmethod
    def inputs(self, rows: np.ndarray) -> dict[str, torch.Tensor]: ...

    def held_on(self, device: torch.device) -> "Batches | None":
        """The same batches with all their images in the memory of `device`, if they can be."""
        return None

    def load(self, steps: Sequence[np.ndarray], accelerator: Accelerator) -> Iterator[list[Piece]]:
        """For each step, this process's pieces: one per accumulation pass."""
        passes, device = accelerator.gradient_accumulation_steps, accelerator.device
        if (key := (device, passes)) not in self._loaders:  # kept, so that its workers outlast an epoch
            held = self.held_on(device)
            workers, first = 0 if held else loader_workers(device), accelerator.process_index * passes
            pieces_in_step, mine = accelerator.num_processes * passes, slice(first, first + passes)
            self._loaders[key] = DataLoader(
                _Steps(held or copy.copy(self), self.targets, pieces_in_step, mine),
                sampler=[],
                batch_size=None,
                num_workers=workers,
                persistent_workers=workers > 0,
                pin_memory=device.type == "cuda" and not held,
                generator=torch.Generator(),
            )
        loader = self._loaders[key]
        loader.sampler[:] = steps
        for pieces in loader:
            yield [
                Piece(rows.numpy(), {name: to_device(part, device) for name, part in inputs.items()}, *rest)
                for rows, inputs, *rest in pieces
            ]

    @cached_property
    def _loaders(self) -> dict[tuple[torch.device, int], Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy, such as a worker's, has no loaders."""
        return {name: value for name, value in vars(self).items() if name != "_loaders"}


@dataclass(frozen=True)
class _Steps(Dataset):
    batches: Batches
    targets: np.ndarray
    pieces: int
    mine: slice

    def __getitem__(self, step: np.ndarray) -> list[tuple[Any, ...]]:
        pieces = []
        for rows in np.array_split(step, self.pieces)[self.mine]:
            shares = float(self.targets[rows].sum() / self.targets[step].sum()), len(rows) / len(step)
            rows = rows if len(rows) else step[:1]  # with no share: every process must take part in every pass
            pieces.append((torch.from_numpy(rows), self.batches.inputs(rows), *shares))
        return pieces
