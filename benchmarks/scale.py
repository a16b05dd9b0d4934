"""Time `prepare` and `load_dataset` on generated data, and measure their peak memory.

python benchmarks/prepare.py --scale 0.1    # 1 is the real size: 693,000 rows on 80,000 images
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from artemis_hf.emotions import EMOTIONS

V1_ROWS, CONTRASTIVE_ROWS, PAINTINGS, STYLES = 455_000, 238_000, 80_000, 27
STEPS = {
    "prepare": "from artemis_hf.data import prepare; prepare(['v1.csv', 'contrastive.csv'], 'images')",
    "PreparedDataset": "from artemis_hf.data import PreparedDataset as P; P('artemis_v2').rows('full', 'train')",
    "first load_dataset": "from datasets import load_dataset; load_dataset('artemis_v2')",
    "second load_dataset": "from datasets import load_dataset; load_dataset('artemis_v2')",
}


def generate(folder: Path, scale: float, side: int) -> None:
    rng = random.Random(0)
    names = [(f"Style_{n % STYLES}", f"painter-{n % 997}_a-painting-{n}") for n in range(round(PAINTINGS * scale))]
    for style, painting in names:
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


def measure(code: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of a fresh process, imports included."""
    environment = os.environ | {"HF_HOME": str(folder / "cache"), "HF_DATASETS_CACHE": str(folder / "cache")}
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {code}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=0.1, help="share of the real size")
    parser.add_argument("--side", type=int, default=64, help="the images' width and height in pixels")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), arguments.scale, arguments.side)
        for name, code in STEPS.items():
            seconds, megabytes = measure(code, Path(folder))
            print(f"{name:<20} {seconds:7.1f} s {megabytes:7.0f} MB")


if __name__ == "__main__":
    main()
