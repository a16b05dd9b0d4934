"""How long the quickstart takes, and whether its speaker gives each picture nine different sentences that fit.

A sentence fits if one of the gallery's viewers wrote it, word for word, for that picture and that emotion.

python benchmarks/quickstart.py
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tables import print_table

from artemis_hf.captioning import Speaker
from artemis_hf.data import PreparedDataset


def count_pictures(folder: Path) -> tuple[int, int, int]:
    """All the pictures, those with a different sentence for each emotion, and those whose sentences all fit."""
    pictures = different = fitting = 0
    dataset, speaker = PreparedDataset(folder / "artemis_v2"), Speaker.load(folder / "runs" / "quickstart")
    for split in dataset.splits("full"):
        written = defaultdict(set)
        for row in dataset.rows("full", split).to_pylist():
            written[row["file_name"], dataset.emotions.names[row["emotion"]]].add(row["utterance"].lower().rstrip("."))
        files = dataset.paintings(split)["file_name"].to_pylist()
        captions = speaker.caption([dataset.folder / name for name in files], "all")
        each = len(speaker.emotions)
        pictures += len(files)
        for number, name in enumerate(files):
            own = captions[number * each : (number + 1) * each]
            different += len({caption.text for caption in own}) == each
            unfit = [caption for caption in own if caption.text not in written[name, caption.emotion]]
            fitting += not unfit
            for caption in unfit:
                print(f"  {name}, {caption.emotion}: {caption.text!r}, for {min(written[name, caption.emotion])!r}")
    return pictures, different, fitting


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ARTEMIS_HF_CACHE"] = str(Path(folder, "cache"))
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "artemis_hf", "quickstart", "--no-serve"], cwd=folder, check=True)
        row = [f"{time.perf_counter() - started:.0f} s", *count_pictures(Path(folder))]
    print_table("quickstart", ["Time", "Pictures", "With nine different sentences", "Whose sentences all fit"], [row])


if __name__ == "__main__":
    main()
