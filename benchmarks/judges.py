"""Check the judges: annotators' captions against the same ones scrambled, cut short, looped, and moved.

python benchmarks/judges.py artemis_v2 [--split test] [--labels FILE]

`--labels` is JSON Lines with `caption`, `system` and `whole` (true or false), to compare the fluency judge with.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from tables import print_table, with_interval

from artemis_hf.data import PreparedDataset
from artemis_hf.evaluation.protocols import PROTOCOLS, build_eval_set
from artemis_hf.evaluation.scorer import Scorer

JUDGES = {"fluency": "Fluency", "image_match": "Image match", "pair_accuracy": "Pair accuracy"}


def spoiled(captions: list[str]) -> dict[str, list[str]]:
    rng, said = random.Random(0), [caption.split() for caption in captions]
    order = rng.sample(range(len(said)), len(said))
    other = dict(zip(order, order[1:] + order[:1], strict=True))
    versions = {
        "as written": said,
        "lower case, no full stop": [caption.lower().rstrip(". ").split() for caption in captions],
        "scrambled": [rng.sample(words, len(words)) for words in said],
        "cut to 40 to 80% of the words": [words[: max(1, int(len(words) * rng.uniform(0.4, 0.8)))] for words in said],
        "last three words looped": [words + 2 * words[-3:] for words in said],
        "given to another painting": [said[other[row]] for row in range(len(said))],
    }
    return {name: [" ".join(words) for words in version] for name, version in versions.items()}


def agreement(margins: np.ndarray, rows: list[dict]) -> None:
    labels, verdicts = np.array([row["whole"] for row in rows]), margins >= 0
    print(
        f"{len(rows)} labelled captions: agreement {np.mean(labels == verdicts):.2f}, "
        f"kappa {cohen_kappa_score(labels, verdicts):.2f}, AUC {roc_auc_score(labels, margins.clip(-9)):.2f}. "
        f"It passes {verdicts[labels].sum()} of {labels.sum()} whole ones, "
        f"and {verdicts[~labels].sum()} of {(~labels).sum()} broken ones."
    )
    for system in sorted({row["system"] for row in rows}):
        own = np.array([row["system"] == system for row in rows])
        print(f"  {system}: {labels[own].sum()} of {own.sum()} labelled whole, {verdicts[own].sum()} judged so")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--split", default="test")
    parser.add_argument("--labels", type=Path)
    options = parser.parse_args()
    data = PreparedDataset(options.dataset)
    eval_set = build_eval_set(data, PROTOCOLS["default"], None, options.split)
    judges = Scorer(data, eval_set, list(JUDGES)).judges
    eval_set, captions = eval_set.by_annotator()
    rows = []
    for name, texts in spoiled(captions).items():
        # An image-text model is not meant to see grammar, and is the slowest judge.
        chosen = judges.values() if name in ("as written", "given to another painting") else [judges["fluency"]]
        figures = {
            key: with_interval(score, *part.intervals()[key])
            for part in filter(None, (judge(eval_set, texts) for judge in chosen))
            for key, score in part.statistics.scores().items()
        }
        rows.append([name.capitalize(), *(figures.get(key, "") for key in JUDGES)])
    print_table("judges", [f"The {len(captions)} captions", *JUDGES.values()], rows)
    if options.labels:
        labelled = [json.loads(line) for line in options.labels.read_text(encoding="utf-8").splitlines()]
        agreement(judges["fluency"].probe.margins([row["caption"] for row in labelled]), labelled)


if __name__ == "__main__":
    main()
