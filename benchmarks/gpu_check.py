"""Trains, resumes, captions and times each speaker on the GPU, with its default recipe and the synthetic gallery.

make gpu-check, or python benchmarks/gpu_check.py [sat m2 patch-m2 nn vlm lm] [--steps 40] [--paintings 64]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.contract import KINDS
from artemis_hf.captioning.records import load_record
from artemis_hf.data import PreparedDataset, prepare, write_gallery
from artemis_hf.devices import default_device
from artemis_hf.workflows import train

COLUMNS = ("Precision", "Steps", "Steps/s", "NLL", "NLL, resumed", "Captions/s", "As on the CPU")
MOST_DRIFT = 0.02  # of the loss. Some of a GPU's kernels add in a different order on each run
LEAST_SAME = 0.75  # of the captions, for the same reason
COMPARED = ["awe", "fear"]


def check(name: str, data: PreparedDataset, folder: Path, steps: int, settings: Mapping[str, Any]) -> dict[str, float]:
    settings = {**settings, "trackers": []} | ({} if name == "nn" else {"max_steps": steps, "min_steps": steps})
    options: dict[str, Any] = {"model": name, "dataset": data.folder, "subset": "full"}
    record = load_record(train(**options, settings=settings, out=folder / "whole"))
    found = {"Precision": record.run["precision"], "Steps": record.run["steps"]}
    if record.run["steps"]:
        train(**options, settings=settings | {"max_steps": steps // 2}, out=folder / "parts")
        resumed = load_record(train(**options, settings=settings, out=folder / "parts", resume=True))
        found["Steps/s"] = record.run["steps"] / record.run["training_seconds"]
        found |= {"NLL": record.run["history"][-1]["nll"], "NLL, resumed": resumed.run["history"][-1]["nll"]}

    files = [data.folder / file for file in data.paintings("train")["file_name"].to_pylist()]
    there, here = (
        Speaker.load(folder / "whole", device=device, float32=True).caption(files[:2], COMPARED)
        for device in (None, "cpu")
    )
    found["As on the CPU"] = sum(a == b for a, b in zip(there, here, strict=True)) / len(here)
    speaker, started = Speaker.load(folder / "whole"), time.perf_counter()
    found["Captions/s"] = len(speaker.caption(files, COMPARED)) / (time.perf_counter() - started)
    return found


def passed(found: Mapping[str, float]) -> bool:
    drift = abs(found["NLL, resumed"] / found["NLL"] - 1) if "NLL" in found else 0
    return drift <= MOST_DRIFT and found["As on the CPU"] >= LEAST_SAME


def print_row(*cells: Any) -> None:
    print("".join(f"{cell:15.3f}" if isinstance(cell, float) else f"{cell:>15}" for cell in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speakers", nargs="*", default=KINDS)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--paintings", type=int, default=64)
    options, device = parser.parse_args(), default_device()
    if device.type == "cpu":
        sys.exit("PyTorch sees no GPU. Install a build of torch for your GPU and its driver, then run this again.")
    print(f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device}, torch {torch.__version__}")
    print_row("Synthetic", *COLUMNS, "")
    failed = []
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        gallery = write_gallery(folder / "gallery", paintings=options.paintings)
        prepare(gallery.csvs, gallery.images, folder / "data", synthetic=True)
        for name in options.speakers:
            found = check(name, PreparedDataset(folder / "data"), folder / name, options.steps, {})
            print_row(name, *(found.get(column, "") for column in COLUMNS), "passed" if passed(found) else "FAILED")
            failed += [] if passed(found) else [name]
    sys.exit(f"These speakers failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
