"""The time of a caption, in batches after features, and how often it is a copy of a training caption.

python benchmarks/lm_speaker.py runs/lm artemis_v2 [--items 256] [--float32]
"""

import argparse
import time

import torch

from artemis_hf.captioning import Speaker
from artemis_hf.data import PreparedDataset
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.inputs import ImageInputs
from artemis_hf.models.tokenization_words import split_words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("dataset")
    parser.add_argument("--items", type=int, default=256)
    parser.add_argument("--float32", action="store_true")
    options = parser.parse_args()

    speaker, data = Speaker.load(options.model, float32=options.float32), PreparedDataset(options.dataset)
    rows, stored = data.rows("full", "validation"), stored_images(data)
    items = sorted(set(zip(rows["painting_id"].to_pylist(), rows["emotion"].to_pylist(), strict=True)))
    items = items[:: max(1, len(items) // options.items)][: options.items]
    images = [stored[painting] for painting, _ in items]
    model = speaker.model
    features = ImageInputs.of(model, speaker.processor, images)(images)

    started = time.perf_counter()
    captions = speaker.caption_features(features, [data.emotions.names[emotion] for _, emotion in items])
    seconds = (time.perf_counter() - started) / len(items)
    known = {tuple(split_words(text)) for text in data.rows("full", "train")["utterance"].to_pylist()}
    copied = sum(tuple(split_words(caption.text)) in known for caption in captions)
    print(f"{seconds:.3f} seconds a caption, on {torch.get_num_threads()} thread(s).")
    print(f"{copied} of {len(items)} validation captions are training captions word for word.")


if __name__ == "__main__":
    main()
