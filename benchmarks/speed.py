"""Training and decoding at the paper's sizes, beside the authors' way of working. It needs no data and no download.

python benchmarks/speed.py [sat m2 patch-m2 whole-run] [--seconds 15]
"""

import argparse
import copy
import os
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import authors_way
import numpy as np
import torch
from accelerate import Accelerator
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from artemis_hf.emotions import EMOTIONS
from artemis_hf.features.devices import fast_dtype
from artemis_hf.features.encoders import load_encoder, precomputed_encoder
from artemis_hf.features.extraction import PixelReader, StoredImage, cached_features
from artemis_hf.models import M2Model, PatchM2Model, SatModel
from artemis_hf.training.batching import Batches
from artemis_hf.training.hardware import Hardware
from artemis_hf.training.loop import Loop
from artemis_hf.training.objectives import likelihood
from artemis_hf.training.recipe import LoopRecipe
from artemis_hf.training.resuming import ResumePoint

CPU = torch.device("cpu")
WORDS, BATCH, BEAMS = 4927, 128, 5
SAMPLE_CAPTIONS, SAMPLE_PAINTINGS, EPOCHS = 22_260, 4181, 10
SPEAKERS = {  # the class, each stream's features, the words to decode, and the images in a batch of that
    "sat": (SatModel, {"": (49, 512)}, 12, 64),
    "m2": (M2Model, {"": (50, 2048)}, 20, 16),
    "patch-m2": (PatchM2Model, {"": (16, 512), "region_": (50, 2048)}, 20, 16),
}
Shapes = dict[str, tuple[int, int]]


class RandomCaptions(Batches):
    """Captions of 5 to 30 words, 15 on average, as the authors' filter leaves them."""

    def __init__(self, shapes: Shapes, batches: int) -> None:
        lengths = np.random.default_rng(0).lognormal(2.65, 0.42, 200 * BATCH).round().astype(int)
        self.lengths = lengths[(lengths >= 5) & (lengths <= 30)][: batches * BATCH]
        self.features = {f"{stream}features": torch.rand(2 * BATCH, *shape) for stream, shape in shapes.items()}

    @property
    def targets(self) -> np.ndarray:
        return self.lengths + 1

    def inputs(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        lengths = torch.from_numpy(self.lengths[rows] + 2)
        ids = torch.randint(4, WORDS, (len(rows), int(lengths.max())))
        labels = ids.masked_fill(torch.arange(ids.shape[1]) >= lengths[:, None], -100)
        return {"input_ids": ids, "labels": labels} | self.images(rows)

    def images(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        features = {name: values[rows % len(values)] for name, values in self.features.items()}
        return features | {"emotion_ids": torch.from_numpy(rows % len(EMOTIONS))}


@dataclass
class Timer:
    seconds: float
    accelerator: Accelerator
    folder: Path

    def rate(self, work: Callable[[], int]) -> float:
        """Items a second, after one call to warm up."""
        work()
        items, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < self.seconds:
            items += work()
        return items / elapsed

    def our_training(self, model: Any, captions: RandomCaptions) -> float:
        """The real loop, over one whole epoch after a short one to warm up."""
        for steps in (1, None):
            groups, recipe = (
                [{"params": list(model.parameters()), "lr": 1e-4}],
                LoopRecipe(batch_size=BATCH, epochs=1, max_steps=steps),
            )
            point = ResumePoint(self.folder / "state.pt", recipe, {})
            objective = partial(likelihood, label_smoothing=0)
            loop = Loop(model, groups, objective, captions, lambda _: {}, lambda: None, point, recipe, self.accelerator)
            seconds = loop.run(resume=False).seconds
        return len(captions.lengths) / seconds

    def their_training(
        self, model: Any, loss: Callable[..., torch.Tensor], captions: RandomCaptions, batch: int = BATCH
    ) -> float:
        optimizer, rng = torch.optim.Adam(model.train().parameters(), 1e-4), np.random.default_rng(0)

        def step() -> int:
            loss(**captions.inputs(rng.integers(len(captions.lengths), size=batch))).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            optimizer.zero_grad()
            return batch

        return self.rate(step)


def matrix_peak(device: torch.device, dtype: torch.dtype | None = None) -> float:
    """GFLOP/s: the best of a few products of large matrices."""
    matrix = torch.ones(1024, 1024, device=device, dtype=dtype or fast_dtype(device))
    return 2 * 1024**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=8)) / 1e9


def build(kind: Any, shapes: Shapes) -> Any:
    torch.manual_seed(0)
    encoders = {f"{stream}encoder": precomputed_encoder(*shape).description for stream, shape in shapes.items()}
    return kind(kind.config_class(vocab_size=WORDS, emotions=list(EMOTIONS), **encoders))


def beam_search(model: Any, images: dict[str, torch.Tensor], steps: int) -> int:
    return len(model.eval().generate(**images, num_beams=BEAMS, min_new_tokens=steps, max_new_tokens=steps))


def gigaflop(work: Callable[[], object], items: int) -> float:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() / items / 1e9


def speaker_rows(name: str, timer: Timer) -> Iterator[tuple[str, float, float, float]]:
    """A title, their rate, our rate, and the share of the matrix peak that ours reaches."""
    kind, shapes, steps, decoded = SPEAKERS[name]
    ours, captions = build(kind, shapes), RandomCaptions(shapes, 12 if name == "sat" else 4)
    theirs, decoder = copy.deepcopy(ours), copy.deepcopy(ours)
    typical = captions.inputs(np.flatnonzero(captions.lengths == round(captions.lengths.mean()))[:8])
    work = gigaflop(lambda: decoder(**typical, loss_only=True).loss.backward(), 8)
    loss = partial(authors_way.sat_loss if name == "sat" else authors_way.m2_loss, theirs)
    baseline, rate = timer.their_training(theirs, loss, captions), timer.our_training(ours, captions)
    yield f"{name} training", baseline, rate, rate * work / matrix_peak(CPU)

    if name == "sat":
        one = captions.images(np.arange(1))
        search = partial(authors_way.sat_beam_search, theirs.eval(), one["features"], one["emotion_ids"], BEAMS, steps)
        baseline = timer.rate(lambda: len([search()]))
    else:
        authors_way.recompute_keys(theirs)
        baseline = timer.rate(partial(beam_search, theirs, captions.images(np.arange(decoded)), steps))
    work = gigaflop(partial(beam_search, decoder, captions.images(np.arange(2)), steps), 2)
    for dtype in dict.fromkeys((torch.float32, fast_dtype(CPU))):
        with torch.autocast("cpu", enabled=dtype != torch.float32):
            rate = timer.rate(partial(beam_search, decoder, captions.images(np.arange(decoded)), steps))
        yield f"{name} beam {BEAMS}, {steps} words, {dtype}", baseline, rate, rate * work / matrix_peak(CPU, dtype)


def whole_run_rows(timer: Timer) -> Iterator[tuple[str, float, float, None]]:
    """Ten epochs of SAT on ResNet-34 at 256 px, worked out from measured rates. Ours encodes each painting once."""
    encoder = load_encoder("resnet34", image_size=256, grid_size=None, summary=False, pretrained=False)
    path, shapes = timer.folder / "painting.jpg", {"": (64, 512)}
    Image.frombytes("RGB", (40, 30), os.urandom(3600)).resize((600, 450)).save(path, quality=95)

    def extract() -> int:
        images = [StoredImage("", path, os.urandom(32).hex()) for _ in range(128)]
        cached_features(encoder.module, encoder.image_processor, images, device=CPU, dtype=fast_dtype(CPU))
        return len(images)

    captions, total = RandomCaptions(shapes, 8), EPOCHS * SAMPLE_CAPTIONS
    ours = total / (
        SAMPLE_PAINTINGS / timer.rate(extract) + total / timer.our_training(build(SatModel, shapes), captions)
    )
    for title, frozen in (("tuned", ("conv1.", "bn1.", "layer1.")), ("frozen", ("",))):
        model = torch.nn.ModuleList([build(SatModel, shapes), encoder.module])
        for name, parameter in encoder.module.backbone.timm_model.named_parameters():
            parameter.requires_grad_(not name.startswith(frozen))

        def loss(features: torch.Tensor, model: Any = model, **inputs: torch.Tensor) -> torch.Tensor:
            pixels = PixelReader(encoder.image_processor)([StoredImage("", path, "")] * len(features))
            return authors_way.sat_loss(model[0], model[1](pixels), **inputs)

        yield (
            f"sat, {EPOCHS} epochs (worked out); theirs {title}",
            timer.their_training(model, loss, captions, 32),
            ours,
            None,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*SPEAKERS, "whole-run"])
    parser.add_argument("--seconds", type=float, default=15, help="the least time for each rate")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"ARTEMIS_HF_CACHE": folder, "ACCELERATE_USE_CPU": "1", "TQDM_DISABLE": "1"}
        timer = Timer(arguments.seconds, Hardware(LoopRecipe(trackers=[]), Path(folder)), Path(folder))
        print(f"{torch.get_num_threads()} threads. We train in {fast_dtype(CPU)}: peak {matrix_peak(CPU):.0f} GFLOP/s.")
        print(f"{'Captions a second':<50}{'Theirs':>8}{'Ours':>8}{'Ratio':>8}{'Of peak':>9}")
        for part in arguments.parts:
            for title, theirs, ours, share in (
                whole_run_rows(timer) if part == "whole-run" else speaker_rows(part, timer)
            ):
                peak = "" if share is None else f"{share:.0%}"
                print(f"{title:<50}{theirs:8.1f}{ours:8.1f}{ours / theirs:8.1f}{peak:>9}", flush=True)


if __name__ == "__main__":
    main()
