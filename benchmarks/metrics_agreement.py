"""Compares tokens and scores with pycocoevalcap's on real text, and prints a Markdown table.

    ARTEMIS_REAL_DATA=DIR python benchmarks/metrics_agreement.py

Needs Java and the `meteor` extra. Our side runs with an empty PATH.
"""

import json
import os
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
from metrics import coco_scores, coco_tokens, read_paintings, real_data
from tables import print_table

from artemis_hf.metrics import NGRAM_METRICS, ngram_statistics, tokenize

Rows = list[list[str]]
"""Each item's prediction, followed by its references."""


def read_sets(folder: Path) -> dict[str, Rows]:
    coco = json.loads((folder / "coco-captions/fakecap_with_refs.json").read_text(encoding="utf-8"))
    comments = [
        line.split("\t")[0]
        for split in ("train", "dev", "test")
        for line in (folder / f"goemotions/{split}.tsv").read_text(encoding="utf-8").rstrip("\n").split("\n")
    ]
    return {
        "COCO": [[item["caption"], *item["references"]] for item in coco],
        "ArtEmis sample": [[caption for _, caption in painting] for painting in read_paintings(folder)],
        "GoEmotions": [comments[start : start + 6] for start in range(0, len(comments) - 5, 6)],
    }


def compare(rows: Rows) -> list[str]:
    predictions, references = [row[0] for row in rows], [row[1:] for row in rows]
    said, truth = coco_tokens([[text] for text in predictions]), coco_tokens(references)
    expected = coco_scores(said, truth, NGRAM_METRICS)
    with patch.dict(os.environ, PATH=""):
        tokens = tokenize([*predictions, *chain(*references)])
        from_tokens = ngram_statistics(list(chain(*said.values())), list(truth.values()), tokenizer="whitespace")
        from_raw = ngram_statistics(predictions, references)

    same = sum(ours == theirs for ours, theirs in zip(tokens, chain(*said.values(), *truth.values()), strict=True))
    token_gap = max(
        max(abs(from_tokens.scores()[key] - corpus), np.abs(from_tokens.item_scores()[key] - items).max())
        for key, (corpus, items) in expected.items()
    )
    raw_gaps = {key: abs(from_raw.scores()[key] - corpus) for key, (corpus, _) in expected.items()}
    meteor_gap = raw_gaps.pop("meteor")
    close = np.sum(np.abs(from_raw.item_scores()["meteor"] - expected["meteor"][1]) <= 1e-3)
    gaps = [f"{gap:.0e}" if gap else "0" for gap in (token_gap, max(raw_gaps.values()), meteor_gap)]
    return [f"{same:,} of {len(tokens):,}", *gaps, f"{close:,} of {len(rows):,}"]


def main() -> None:
    header = ["Set", "Same tokens", "Gap from tokens", "Gap from raw text", "METEOR gap", "METEOR items within 0.001"]
    print_table("agreement", header, [[name, *compare(rows)] for name, rows in read_sets(real_data()).items()])


if __name__ == "__main__":
    main()
