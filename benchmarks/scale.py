"""Time `prepare`, `load_dataset` and a short training run on generated data, and measure their peak memory.

python benchmarks/scale.py --scale 0.1           # 1 is the real size: 693,000 rows on 80,000 images
python benchmarks/scale.py --scale 10 --no-images  # reading and splitting alone
"""

import argparse
import csv
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image
from tables import print_table

from artemis_hf.emotions import EMOTIONS

V1_ROWS, CONTRASTIVE_ROWS, PAINTINGS, STYLES = 455_000, 238_000, 80_000, 27
READING = """
from pathlib import Path
from artemis_hf.data.assembly import read_annotations
from artemis_hf.data.captions import read_captions
from artemis_hf.data.contents import seeded_splits
from artemis_hf.data.matching import Matcher
from artemis_hf.emotions import ARTEMIS_EMOTIONS
tables = [read_captions(Path(name)) for name in ('v1.csv', 'contrastive.csv')]
rows, names, _ = read_annotations(tables, Matcher([]), ARTEMIS_EMOTIONS)
seeded_splits({name.id for name in names.values()}, 0)
"""
# The default SAT, with every painting encoded and every caption tokenised. Small images give features of the same size.
TRAINING = """
from artemis_hf.workflows import train
settings = {'max_steps': 100, 'encoder.image_size': 16, 'generation.max_new_tokens': 2}
train('sat', subset='full', settings=settings)
"""
STEPS = {
    "Reading the CSVs and drawing the splits": READING,
    "`prepare`": "from artemis_hf.data import prepare; prepare(['v1.csv', 'contrastive.csv'], 'images')",
    "Reading `train`": "from artemis_hf.data import PreparedDataset as P; P('artemis_v2').rows('full', 'train')",
    "The first `load_dataset`": "from datasets import load_dataset; load_dataset('./artemis_v2')",
    "The second `load_dataset`": "from datasets import load_dataset; load_dataset('./artemis_v2')",
    "100 steps of training": TRAINING,
}


def generate(folder: Path, scale: float, side: int | None) -> None:
    rng = random.Random(0)
    names = [(f"Style_{n % STYLES}", f"painter-{n % 997}_a-painting-{n}") for n in range(round(PAINTINGS * scale))]
    for style, painting in names if side else ():
        (folder / "images" / style).mkdir(parents=True, exist_ok=True)
        blotches = Image.frombytes("RGB", (8, 8), rng.randbytes(192)).resize((side, side))
        blotches.save(folder / "images" / style / f"{painting}.jpg")
    words = [f"w{n}" for n in range(10_000)]
    columns = ["art_style", "painting", "emotion", "utterance", "anchor_art_style", "anchor_painting"]
    for file_name, rows, width in (("v1.csv", V1_ROWS, 4), ("contrastive.csv", CONTRASTIVE_ROWS, 6)):
        with (folder / file_name).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns[:width])
            for row in range(round(rows * scale)):
                caption = " ".join(rng.choices(words, k=16))
                writer.writerow([*names[row % len(names)], rng.choice(EMOTIONS), caption, *rng.choice(names)][:width])


def measure(code: str, folder: Path) -> tuple[float, float, float]:
    """Seconds of a fresh process, imports included, and its peak megabytes: in all, and without mapped files."""
    environment = os.environ | dict.fromkeys(("HF_DATASETS_CACHE", "ARTEMIS_HF_CACHE"), str(folder / "cache"))
    environment["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    start, whole, own = time.perf_counter(), 0, 0
    process = psutil.Popen([sys.executable, "-c", code], cwd=folder, env=environment)
    while process.poll() is None:
        memory = process.memory_info()
        whole, own = max(whole, memory.rss), max(own, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"Failed: {code}")
    return time.perf_counter() - start, whole / 1e6, own / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=0.1, help="share of the real size")
    parser.add_argument("--side", type=int, default=64, help="the images' width and height in pixels")
    parser.add_argument("--no-images", action="store_true", help="only read the CSVs and draw the splits")
    parser.add_argument("--no-training", action="store_true", help="leave out the last and slowest step")
    arguments = parser.parse_args()
    steps, rows = list(STEPS.items())[: 1 if arguments.no_images else -1 if arguments.no_training else None], []
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), arguments.scale, None if arguments.no_images else arguments.side)
        for name, code in steps:
            seconds, whole, own = measure(code, Path(folder))
            rows.append([name, f"{seconds:.1f} s", f"{whole:,.0f} MB", f"{own:,.0f} MB"])
    print_table("scale", ["Step", "Time", "Peak memory", "Without mapped files"], rows)


if __name__ == "__main__":
    main()
