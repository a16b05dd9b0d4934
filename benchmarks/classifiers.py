"""Trains the three classifiers with their default recipes, and scores them on their test splits.

python benchmarks/classifiers.py GOEMOTIONS_FOLDER   # beside the prepared artemis_v2
"""

import argparse
from pathlib import Path

from tables import print_table

from artemis_hf.classification import train_classifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("goemotions")
    tasks = {
        "image-emotion": ("artemis_v2", "accuracy"),
        "text-emotion": ("artemis_v2", "accuracy"),
        "goemotions": (parser.parse_args().goemotions, "macro_f1"),
    }
    rows = []
    for task, (dataset, measure) in tasks.items():
        folder = Path("classifiers", task)  # in runs, the text classifier would become the speakers' judge
        scores = train_classifier(task, dataset, test=True, resume=folder.exists(), out=folder)["scores"]["test"]
        rows.append([f"`{task}`", f"{scores['items']:,}", f"`{measure}`", f"{scores[measure]:.3f}"])
    print_table("classifiers", ["Task", "Test items", "Measure", "Score"], rows)


if __name__ == "__main__":
    main()
