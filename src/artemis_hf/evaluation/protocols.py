"""What an evaluation scores: its items, their references, and how text is cut and averaged."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.models.tokenization_words import split_words

_REFERENCE_SEED = 1234  # the authors'


@dataclass(frozen=True)
class Protocol:
    """docs/evaluation.md compares them."""

    name: str
    item: Literal["emotion", "row", "painting"]
    references: Literal["all", "one", "same-emotion"] = "all"
    spelled: bool = False
    subset: str | None = None
    split: str = "test"
    all_captions: bool = False

    @property
    def tokenizer(self) -> Literal["ptb", "whitespace"]:
        return "whitespace" if self.spelled else "ptb"

    @property
    def meteor_average(self) -> Literal["corpus", "sentence"]:
        return "sentence" if self.spelled else "corpus"

    @property
    def emotion_source(self) -> str:
        return "modal" if self.item == "painting" else "annotated"

    def written(self, caption: str) -> str:
        """A raw caption as this protocol's tokeniser expects it."""
        return " ".join(split_words(caption)) if self.spelled else caption


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("default", "emotion", subset="full", all_captions=True),
        Protocol("paper-sat", "row", spelled=True),
        Protocol("paper-m2", "painting"),
        Protocol("paper-nn", "painting", references="one"),
        Protocol("table3-per-caption", "row", spelled=True, subset="artemis", split="c40"),
        Protocol("table3-per-emotion", "row", references="same-emotion", spelled=True, subset="artemis", split="c40"),
    )
}


@dataclass(frozen=True)
class Annotations:
    """A painting's captions, as written and as the protocol reads them."""

    raw: tuple[str, ...]
    texts: tuple[str, ...]
    emotions: tuple[str, ...]

    def without_first(self) -> "Annotations":
        return Annotations(self.raw[1:], self.texts[1:], self.emotions[1:])


@dataclass(frozen=True)
class Item:
    painting: str
    emotion: str
    references: tuple[str, ...]
    reference_emotions: tuple[str, ...]


@dataclass(frozen=True)
class Exam:
    """A protocol applied to a split. It is `approximate` where the protocol wants spell-checked text and has none."""

    protocol: Protocol
    subset: str
    split: str
    items: list[Item]
    annotations: dict[str, Annotations]
    approximate: bool
    name: str
    """The subset and the split, and the size of a sample, for the signature."""

    def sample(self, paintings: int) -> "Exam":
        """The items of a seeded choice of the paintings."""
        if paintings < 1:
            raise InputError(f"An evaluation needs at least 1 painting, not {paintings}.")
        kept = set(random.Random(0).sample(sorted(self.annotations), min(paintings, len(self.annotations))))
        annotations = {name: notes for name, notes in self.annotations.items() if name in kept}
        items = [item for item in self.items if item.painting in kept]
        return replace(self, items=items, annotations=annotations, name=f"{self.name}@{len(kept)}")

    def by_annotator(self) -> tuple["Exam", list[str]]:
        """One caption of each painting, to be scored against the painting's others."""
        rng, items, captions = random.Random(_REFERENCE_SEED), [], []
        for painting, notes in self.annotations.items():
            others = notes.without_first()
            if notes.emotions[0] in others.emotions or (others.raw and self.protocol.references != "same-emotion"):
                items.append(_item(self.protocol, painting, notes.emotions[0], others, rng))
                captions.append(notes.raw[0])
        return replace(self, items=items), captions


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise InputError(f"Unknown protocol {name!r}. Choose one of: {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]


def build_exam(dataset: PreparedDataset, protocol: Protocol, subset: str | None, split: str | None) -> Exam:
    subset, split = subset or protocol.subset or dataset.default_subset, split or protocol.split
    asked, approximate = _annotations(dataset, protocol, subset, split)
    known = _annotations(dataset, protocol, "full", split)[0] if protocol.all_captions else asked
    rng, items = random.Random(_REFERENCE_SEED), []
    for painting, notes in asked.items():
        emotions = sorted(notes.emotions, key=EMOTIONS.index)
        if protocol.item == "emotion":
            emotions = list(dict.fromkeys(emotions))
        elif protocol.item == "painting":
            emotions = [Counter(emotions).most_common(1)[0][0]]
        items += [_item(protocol, painting, emotion, known[painting], rng) for emotion in emotions]
    annotations = {painting: known[painting] for painting in asked}
    return Exam(protocol, subset, split, items, annotations, approximate, f"{subset}/{split}")


def _item(protocol: Protocol, painting: str, emotion: str, notes: Annotations, rng: random.Random) -> Item:
    if protocol.references == "one":
        drawn = rng.randrange(len(notes.texts))
        return Item(painting, emotion, (notes.texts[drawn],), (notes.emotions[drawn],))
    return Item(painting, emotion, notes.texts, notes.emotions)


def _annotations(
    dataset: PreparedDataset, protocol: Protocol, subset: str, split: str
) -> tuple[dict[str, Annotations], bool]:
    table = dataset.rows(subset, split)
    columns = [table[name].to_pylist() for name in ("painting_id", "emotion", "utterance")]
    checked = protocol.spelled and "utterance_spelled" in table.column_names
    spellings = table["utterance_spelled"].to_pylist() if checked else [None] * len(table)
    rows: dict[str, list[tuple[str, str, str]]] = {}
    for painting, emotion, raw, spelled in zip(*columns, spellings, strict=True):
        rows.setdefault(painting, []).append((raw, spelled or protocol.written(raw), EMOTIONS[emotion]))
    for painting, captions in rows.items():
        # Rows come sorted by emotion, and the first caption stands for an annotator: it must be any of them.
        random.Random(painting).shuffle(captions)
    annotations = {painting: Annotations(*zip(*captions, strict=True)) for painting, captions in rows.items()}
    return annotations, protocol.spelled and not all(spellings)
