"""The experiments of Mohamed et al. (CVPR 2022): their figures, and the speakers and evaluations behind them."""

from dataclasses import dataclass

METRICS = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider")
PARTS_OF_SPEECH = ("words", "nouns", "pronouns", "adjectives", "adpositions", "verbs")

TABLE_1 = {
    "contrastive": (15.8, 3.8, 0.9, 1.5, 1.8, 3.3),
    "artemis": (15.9, 4.0, 0.9, 1.6, 1.9, 3.0),
    "combined": (15.9, 3.9, 0.9, 1.6, 1.9, 3.2),
}
TABLE_2 = {
    "nn": (0.145, 0.040, 0.013, 0.005, 0.057, 0.124, 0.048),
    "m2": (0.558, 0.338, 0.202, 0.123, 0.147, 0.307, 0.091),
    "patch-m2": (0.565, 0.339, 0.201, 0.123, 0.146, 0.309, 0.096),
    "sat": (0.628, 0.385, 0.226, 0.137, 0.165, 0.339, 0.103),
}
TABLE_3_PER_CAPTION = {
    "combined": (0.855, 0.665, 0.480, 0.338, 0.218, 0.449, 0.086),
    "artemis": (0.837, 0.642, 0.456, 0.313, 0.212, 0.447, 0.076),
    "contrastive": (0.820, 0.613, 0.425, 0.287, 0.204, 0.433, 0.080),
}
TABLE_3_PER_EMOTION = {
    "combined": (0.540, 0.301, 0.168, 0.096, 0.144, 0.295, 0.111),
    "artemis": (0.511, 0.282, 0.154, 0.088, 0.135, 0.284, 0.091),
    "contrastive": (0.521, 0.283, 0.151, 0.084, 0.135, 0.284, 0.093),
}
LEAD = {"artemis": {"meteor": 0.28, "rouge_l": 0.29}, "combined": {"meteor": 0.65, "rouge_l": 0.63}}
"""SAT's lead over the nearest neighbour, as a share of SAT's score."""

BALANCE = {
    "artemis": {"positive": 0.62, "negative": 0.26, "entropy": 0.805},
    "combined": {"positive": 0.47, "negative": 0.45, "entropy": 0.855},
}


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
