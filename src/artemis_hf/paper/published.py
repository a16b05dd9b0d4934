"""The figures of Mohamed et al. (CVPR 2022)."""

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
