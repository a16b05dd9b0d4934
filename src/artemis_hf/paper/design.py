"""Which speakers the paper's tables need, and which evaluations of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Training:
    speaker: str
    subset: str
    grounded: bool = True


@dataclass(frozen=True)
class Scoring:
    trainings: tuple[str, ...]
    protocol: str
    subset: str
    split: str = "test"


TRAININGS = {
    "nn-combined": Training("nn", "combined", grounded=False),
    "m2-combined": Training("m2", "combined"),
    "patch-m2-combined": Training("patch-m2", "combined"),
    "sat-combined": Training("sat", "combined"),
    "sat-plain-combined": Training("sat", "combined", grounded=False),
    "nn-artemis": Training("nn", "artemis", grounded=False),
    "sat-artemis": Training("sat", "artemis"),
    "sat-contrastive": Training("sat", "contrastive"),
}

_TABLE_2 = tuple(name for name, training in TRAININGS.items() if training.subset == "combined")
_TABLE_3 = ("sat-combined", "sat-artemis", "sat-contrastive")

SCORINGS = {
    "combined": Scoring(_TABLE_2, "default", "combined"),
    "combined-paper-nn": Scoring(("nn-combined",), "paper-nn", "combined"),
    "combined-paper-m2": Scoring(
        ("m2-combined", "patch-m2-combined", "nn-combined", "sat-combined"), "paper-m2", "combined"
    ),
    "combined-paper-sat": Scoring(("sat-combined", "sat-plain-combined"), "paper-sat", "combined"),
    "artemis": Scoring(("nn-artemis", "sat-artemis"), "default", "artemis"),
    "artemis-paper-m2": Scoring(("nn-artemis", "sat-artemis"), "paper-m2", "artemis"),
    "artemis-paper-sat": Scoring(("sat-artemis",), "paper-sat", "artemis"),
    "c40": Scoring(_TABLE_3, "default", "artemis", "c40"),
    "c40-per-caption": Scoring(_TABLE_3, "table3-per-caption", "artemis", "c40"),
    "c40-per-emotion": Scoring(_TABLE_3, "table3-per-emotion", "artemis", "c40"),
}

AUTHORS_SCORING = {
    "nn-combined": "combined-paper-nn",
    "m2-combined": "combined-paper-m2",
    "patch-m2-combined": "combined-paper-m2",
    "sat-combined": "combined-paper-sat",
    "sat-plain-combined": "combined-paper-sat",
    # The paper quotes these two from ArtEmis v1, which gave its neighbour all the references.
    "nn-artemis": "artemis-paper-m2",
    "sat-artemis": "artemis-paper-sat",
}
