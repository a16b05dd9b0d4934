"""The device and the processes that Accelerate was launched with."""

import os

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env


def process_state() -> PartialState:
    # `Accelerator` reads this variable but `PartialState` does not, and whichever comes first decides for both.
    return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"))


def loader_workers(device: torch.device) -> int:
    """On a CPU, workers would only take cores from the model."""
    return 0 if device.type == "cpu" else min(8, (os.cpu_count() or 1) // 2)
