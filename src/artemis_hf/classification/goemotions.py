"""Read the GoEmotions splits (Demszky et al., ACL 2020) as their authors publish them."""

import re
from pathlib import Path

import numpy as np

from artemis_hf.data.tables import read_headless
from artemis_hf.errors import InputError

LABELS = tuple(
    "admiration amusement anger annoyance approval caring confusion curiosity desire disappointment disapproval "  # noqa: SIM905
    "disgust embarrassment excitement fear gratitude grief joy love nervousness optimism pride realization relief "
    "remorse sadness surprise neutral".split()
)
FILES = {"train": "train.tsv", "validation": "dev.tsv", "test": "test.tsv"}
SOURCE = "https://github.com/google-research/google-research/tree/master/goemotions/data"

_IDS = re.compile(r"[0-9]{1,2}(, ?[0-9]{1,2})*")


def read_split(folder: Path, split: str) -> tuple[list[str], np.ndarray]:
    """The texts, and for each a row of 28 zeros and ones."""
    path = folder / FILES[split]
    if not path.is_file():
        raise InputError(f"There is no {path}. Give a folder with train.tsv and dev.tsv from {SOURCE}.")
    texts: list[str] = []
    labels = []
    for line, (text, ids, *_) in read_headless(path, "\t", columns=2):
        ids = ids.strip()
        if not texts and ids.lower() in ("label", "labels"):
            continue
        if not _IDS.fullmatch(ids) or max(numbers := [int(id_) for id_ in ids.split(",")]) >= len(LABELS):
            raise InputError(f"{path}, line {line}: {ids[:40]!r} is not label ids from 0 to 27, such as 3,12. Fix it.")
        texts.append(text.strip())
        labels.append([index in numbers for index in range(len(LABELS))])
    if not texts:
        raise InputError(f"{path} is empty. Give the file from {SOURCE}.")
    return texts, np.array(labels, np.float32)
