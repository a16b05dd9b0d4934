"""The device and the processes that Accelerate was launched with."""

import atexit
import os
from datetime import timedelta
from functools import cache

import torch
from accelerate import PartialState
from accelerate.utils import is_bf16_available, parse_flag_from_env

from artemis_hf.errors import InputError

_PATIENCE = timedelta(hours=6)  # processes wait for the first while it reads region files, or scores


def process_state() -> PartialState:
    # `Accelerator` reads this variable but `PartialState` does not, and whichever comes first decides for both.
    processes = PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"), timeout=_PATIENCE)
    if processes.num_processes > 1:
        _close_at_exit()
    elif "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1:  # each would overwrite the others
        raise InputError("Several processes were launched, but Accelerate found no GPU. Set ACCELERATE_USE_CPU=1.")
    return processes


@cache
def _close_at_exit() -> None:
    """A process that exits with its group still open can abort."""
    atexit.register(PartialState().destroy_process_group)


def fast_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cpu":
        # An older torch cannot tell, and float32 is right everywhere.
        capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
        native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    elif device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type != "mps" and is_bf16_available()
    return torch.bfloat16 if native else torch.float32


def loader_workers(device: torch.device) -> int:
    """On a CPU, workers would only take cores from the model."""
    return 0 if device.type == "cpu" else min(8, usable_cores() // 2)


def usable_cores() -> int:
    """This process's share of the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
