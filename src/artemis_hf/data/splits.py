"""Give every painting one split, at random from a seed or as a table says, and choose the rows of each subset."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from artemis_hf.data.captions import CaptionTable
from artemis_hf.data.matching import Matcher
from artemis_hf.errors import InputError

SPLITS = ("train", "validation", "test", "c40")
C40_ANNOTATIONS = 41

_VALIDATION_SHARE, _TEST_SHARE = 0.05, 0.10
_SPELLINGS = {
    **{split: split for split in SPLITS},
    **dict.fromkeys(("val", "valid", "dev"), "validation"),
    **dict.fromkeys(("training", "restval"), "train"),
    "testing": "test",
    "rest": "c40",
}

Statement = tuple[str, int, str, str]
"""A file and a line, and the painting id and split written there."""
PAINTINGS = "paintings"
SUBSETS = ("combined", "artemis", "contrastive", "full")
"""The annotation subsets."""

Mask = NDArray[np.bool_]


def seeded_splits(painting_ids: Collection[str], seed: int) -> dict[str, str]:
    """85% train, 5% validation, 10% test; from three paintings up, none of them is empty."""
    order = sorted(painting_ids, key=lambda id_: hashlib.sha256(f"{seed}/{id_}".encode()).digest())
    least = 1 if len(order) >= 3 else 0
    test = max(least, round(_TEST_SHARE * len(order)))
    validation = max(least, round(_VALIDATION_SHARE * len(order)))
    labels = ["test"] * test + ["validation"] * validation + ["train"] * (len(order) - test - validation)
    return dict(zip(order, labels, strict=True))


def stated_splits(statements: Iterable[Statement]) -> dict[str, str]:
    """One split per painting. A painting with any row in C40 goes there whole, which the authors' files do not do."""
    stated: dict[str, dict[str, str]] = {}
    for file, line, painting_id, text in statements:
        if not text:
            continue
        if text.lower() not in _SPELLINGS:
            raise InputError(f"{file}, line {line}: unknown split {text!r}. Use train, val, test or c40 (rest).")
        stated.setdefault(painting_id, {}).setdefault(_SPELLINGS[text.lower()], f"{file}, line {line}")
    for painting_id, places in stated.items():
        if len(places) > 1 and "c40" not in places:
            (first, here), (second, there), *_ = places.items()
            raise InputError(
                f"{there}: {painting_id} is in {second}, but in {first} at {here}. Give each painting one split."
            )
    return {id_: "c40" if "c40" in places else next(iter(places)) for id_, places in stated.items()}


def listed_splits(table: CaptionTable, images: Matcher, ids: Mapping[str, str]) -> Iterator[Statement]:
    """What a splits file says about the paintings whose files are in `ids`. It may name them in any way."""
    folder = table.folder
    names = [name and name._replace(folder=folder) for name in table.names(table.best_column(images))]
    found = images.match(filter(None, names)).found
    for line, name, split in zip(table.column("line"), names, table.column("split"), strict=True):
        if name in found and found[name] in ids:
            yield str(table.path), line, ids[found[name]], split


def complete_splits(
    images: Mapping[str, str], stated: Mapping[str, str], crowded: Collection[str], seed: int
) -> dict[str, str]:
    """A split for each painting in `images`, which has their images' hashes. Identical images go together.

    That is where one of them is stated to be, or else to C40 if one is `crowded`, or else where the seed draws them.
    """
    twins = defaultdict(list)
    for painting in sorted(images):
        twins[images[painting]].append(painting)
    splits = {group[0]: "c40" for group in twins.values() if any(id_ in crowded for id_ in group)}
    splits |= {group[0]: stated[id_] for group in twins.values() for id_ in group if id_ in stated}
    splits |= seeded_splits([group[0] for group in twins.values() if group[0] not in splits], seed)
    return {id_: splits[group[0]] for group in twins.values() for id_ in group} | dict(stated)


def select_subsets(is_contrastive: Mask, seed: int, trim_combined: bool) -> dict[str, Mask]:
    """A mask over the rows for each subset that has any. `combined` needs rows of both sources."""
    masks = {"artemis": ~is_contrastive, "contrastive": is_contrastive, "full": np.ones_like(is_contrastive)}
    artemis = np.flatnonzero(~is_contrastive)
    if len(artemis) and is_contrastive.any():
        # RandomState, because its stream is the same in every NumPy version.
        random = np.random.RandomState(seed % 2**32)
        combined = is_contrastive.copy()
        combined[random.permutation(artemis)[: is_contrastive.sum()]] = True
        if trim_combined:
            combined[random.permutation(np.flatnonzero(combined))[len(artemis) :]] = False
        masks["combined"] = combined
    return {name: masks[name] for name in SUBSETS if name in masks and masks[name].any()}


def default_subset(subsets: Mapping[str, Mask]) -> str:
    """`combined` samples as many first-round rows as there are contrastive ones, which must keep half of them."""
    if "combined" in subsets and 2 * subsets["contrastive"].sum() < subsets["artemis"].sum():
        return "full"
    return next(iter(subsets))
