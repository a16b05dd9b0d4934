"""Times the n-gram metrics beside pycocoevalcap, from raw text, and prints a Markdown table.

    ARTEMIS_REAL_DATA=DIR python benchmarks/metrics.py [--scale 0.1]

Needs Java and the `meteor` extra. Every timing is taken in a new process, so no scorer profits from an earlier run.
"""

import argparse
import csv
import os
import random
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer
from tables import print_table

from artemis_hf.metrics import ngram_statistics

ITEMS, REFERENCES = 45_000, 5
C40_PAINTINGS, C40_REFERENCES = 100, 47

Painting = list[tuple[str, str]]
"""The emotion and the caption of each annotation."""
Items = tuple[list[str], list[list[str]]]
Scorer = Callable[[list[str], list[list[str]], list[str]], dict[str, float]]


def read_paintings(folder: Path) -> list[Painting]:
    paintings = defaultdict(list)
    for name in ("artemis_dataset_release_v0.csv", "Contrastive.csv"):
        with (folder / "artemis-sample" / name).open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                paintings[row["art_style"], row["painting"]].append((row["emotion"], row["utterance"]))
    return list(paintings.values())


def splice(painting: Painting, paintings: list[Painting], rng: random.Random) -> str:
    """The start of one of this painting's captions and the end of any other: real words, and hardly any repeats."""
    head, tail = rng.choice(painting)[1].split(), rng.choice(rng.choice(paintings))[1].split()
    share = rng.uniform(0.3, 0.7)
    return " ".join(head[: round(share * len(head))] + tail[round(share * len(tail)) :])


def five_references(paintings: list[Painting], scale: float) -> Items:
    """Every item has a prediction and references of its own."""
    rng = random.Random(0)
    chosen = rng.choices(paintings, k=max(round(ITEMS * scale), 10))
    rows = [[splice(painting, paintings, rng) for _ in range(1 + REFERENCES)] for painting in chosen]
    return [row[0] for row in rows], [row[1:] for row in rows]


def c40_shaped(paintings: list[Painting], scale: float) -> Items:
    """One item per annotation, against all of its painting's captions, with one prediction per emotion."""
    rng = random.Random(0)
    crowded = [painting for painting in paintings if len(painting) > 40]
    predictions, references = [], []
    for painting in rng.choices(crowded, k=max(round(C40_PAINTINGS * scale), 10)):
        captions = [splice(painting, paintings, rng) for _ in range(C40_REFERENCES)]
        emotions = [emotion for emotion, _ in rng.choices(painting, k=C40_REFERENCES)]
        spoken = {emotion: splice(painting, paintings, rng) for emotion in dict.fromkeys(emotions)}
        predictions += [spoken[emotion] for emotion in emotions]
        references += [list(captions) for _ in emotions]
    return predictions, references


def ours(predictions: list[str], references: list[list[str]], metrics: list[str]) -> dict[str, float]:
    return ngram_statistics(predictions, references, metrics).scores()


def coco(predictions: list[str], references: list[list[str]], metrics: list[str]) -> dict[str, float]:
    scores = coco_scores(coco_tokens([[text] for text in predictions]), coco_tokens(references), metrics)
    return {key: corpus for key, (corpus, _) in scores.items()}


def coco_tokens(rows: list[list[str]]) -> dict[int, list[str]]:
    return PTBTokenizer().tokenize({item: [{"caption": text} for text in row] for item, row in enumerate(rows)})


def coco_scores(
    predictions: dict[int, list[str]], references: dict[int, list[str]], metrics: Sequence[str]
) -> dict[str, tuple[float, list[float]]]:
    """The corpus score and the item scores under each key."""
    scores = {}
    for name in metrics:
        if name == "bleu":
            bleu = zip(*Bleu(4).compute_score(references, predictions, verbose=0), strict=True)
            scores |= {f"bleu_{order}": score for order, score in enumerate(bleu, 1)}
        else:
            scorer = {"meteor": Meteor, "rouge_l": Rouge, "cider": Cider}[name]()
            scores[name] = scorer.compute_score(references, predictions)
    return scores


def real_data() -> Path:
    if not os.environ.get("ARTEMIS_REAL_DATA"):
        print("Skipped: ARTEMIS_REAL_DATA does not name a folder of real data.")
        sys.exit()
    if not shutil.which("java"):
        sys.exit("pycocoevalcap, the other side of this comparison, needs `java` on PATH.")
    return Path(os.environ["ARTEMIS_REAL_DATA"])


def timed(scorer: Scorer, items: Items, metrics: list[str]) -> tuple[float, dict[str, float]]:
    start = time.perf_counter()
    scores = scorer(*items, metrics)
    return time.perf_counter() - start, scores


def timed_afresh(scorer: Scorer, items: Items, metrics: list[str]) -> tuple[float, dict[str, float]]:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(timed, scorer, items, metrics).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1.0, help="size of both sets, relative to the full benchmark")
    scale = parser.parse_args().scale
    paintings = read_paintings(real_data())
    timed_afresh(ours, (["warm the caches"], [["warm the caches"]]), ["meteor"])
    rows = []
    for name, build in {"5 references": five_references, "C40-shaped": c40_shaped}.items():
        predictions, references = items = build(paintings, scale)
        captions = [*predictions, *(caption for row in references for caption in row)]
        for label, metrics in {"BLEU, ROUGE-L, CIDEr": ["bleu", "rouge_l", "cider"], "METEOR": ["meteor"]}.items():
            (slow, expected), (fast, scores) = (timed_afresh(scorer, items, metrics) for scorer in (coco, ours))
            gap = max(abs(scores[key] - score) for key, score in expected.items())
            sizes = f"{len(predictions):,}", f"{len(set(captions)):,} of {len(captions):,}"
            times = f"{slow:.1f} s", f"{fast:.2f} s", f"{slow / fast:.0f}"
            rows.append([f"{name}: {label}", *sizes, *times, f"{gap:.0e}" if gap else "0"])
    header = ["Set and metrics", "Items", "Different captions", "pycocoevalcap", "artemis-hf", "Ratio", "Largest gap"]
    print_table("metrics-speed", header, rows)


if __name__ == "__main__":
    main()
