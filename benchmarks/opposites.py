"""How often the top result of `opposite` really has the opposite sentiment, for paintings that the index has not seen.

python benchmarks/opposites.py artemis_v2 --out index [--split test] [--classifier runs/image-emotion]
"""

import argparse
from pathlib import Path

import numpy as np
from tables import print_table

from artemis_hf.captioning.classifier import ZERO_SHOT
from artemis_hf.classification import ImageClassifier
from artemis_hf.contrast import build_index
from artemis_hf.data import PreparedDataset
from artemis_hf.devices import process_state
from artemis_hf.emotions import BIAS_THRESHOLD
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import listed_images
from artemis_hf.features.search import embed_images, sketch_stored
from artemis_hf.models.modeling_precision import fastest_dtype


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--split", default="validation", help="the queries; the index holds train")
    parser.add_argument("--classifier", action="append", default=[ZERO_SHOT], help="beside zero-shot; repeatable")
    parser.add_argument("--out", required=True, help="where to leave the index")
    options = parser.parse_args()
    data = PreparedDataset(options.dataset)
    paintings = data.paintings(options.split)
    paintings = paintings.filter(np.abs(paintings["score"].to_numpy()) > BIAS_THRESHOLD)
    images, truth = listed_images(paintings, data.folder), np.sign(paintings["score"].to_numpy())
    index = build_index(options.dataset, options.out, split="train")
    # The steps of `find_opposites`, on cached features: it would encode each query twice.
    encoder = load_encoder(ZERO_SHOT)
    dtype = fastest_dtype(encoder.description, process_state().device)
    vectors = embed_images(encoder, images, dtype)
    sketches = sketch_stored([image.path for image in images])
    rows = []
    for name in options.classifier:
        classifier = ImageClassifier.load(name)
        guesses = np.sign(classifier.scores(classifier.predict_stored(images, dtype)))
        tops = [
            index.search.near(vector, 1, index.scores * guess < -BIAS_THRESHOLD, sketch).rows[0, 0]
            for vector, sketch, guess in zip(vectors, sketches, guesses, strict=True)
        ]
        right = index.scores[tops] * truth < 0
        positive, negative = right[truth > 0], right[truth < 0]
        shares = positive.mean(), negative.mean(), (positive.mean() + negative.mean()) / 2
        title = "SigLIP2, zero-shot" if name == ZERO_SHOT else f"`{Path(name).name}`"
        rows.append([title, *(f"{share:.1%}" for share in shares)])
    counts = f"{(truth > 0).sum()} positive queries", f"{(truth < 0).sum()} negative queries"
    print_table("look-alikes", ["The query's sentiment comes from", *counts, "Mean"], rows)


if __name__ == "__main__":
    main()
