"""Features, training and decoding for each speaker's default recipe, on the synthetic gallery, with real encoders.

python benchmarks/default_speakers.py [sat m2 patch-m2 nn vlm]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.contract import KINDS
from artemis_hf.captioning.records import load_record
from artemis_hf.data import PreparedDataset, prepare, write_gallery
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.workflows import train

WORDS = 12


def measure(name: str, folder: Path) -> str:
    gallery = write_gallery(folder / "gallery", paintings=8 if name == "vlm" else 64)
    prepare(gallery.csvs, gallery.images, folder / "data", synthetic=True)
    data, os.environ["ARTEMIS_HF_CACHE"] = PreparedDataset(folder / "data"), str(folder / "cache")
    settings = {"trackers": [], "epochs": 0 if name == "nn" else 1, "min_steps": 0}
    record = load_record(train(name, data.folder, subset="full", settings=settings, out=folder / "model"))
    encoded = len(data.paintings("train")) + len(data.paintings("validation"))
    learning = f"{record.dataset['captions'] / record.run['training_seconds']:.1f}" if record.run["steps"] else ""

    speaker, stored = Speaker.load(folder / "model"), stored_images(data)
    images = [stored[painting] for painting in list(record.paintings) * 16][:32]
    model = speaker.model
    features = ImageInputs.of(model, speaker.processor, images)(images)
    started = time.perf_counter()
    speaker.caption_features(features, ["awe"] * len(images), min_new_tokens=WORDS, max_new_tokens=WORDS)
    decoding = len(images) / (time.perf_counter() - started)
    return f"{name:<10}{encoded / record.run['feature_seconds']:12.1f}{learning:>24}{decoding:24.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speakers", nargs="*", default=KINDS)
    names = parser.parse_args().speakers
    print(f"{'Synthetic':<10}{'Images/s':>12}{'Training, captions/s':>24}{f'{WORDS} words, captions/s':>24}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
