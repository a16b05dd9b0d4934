"""BLEU-1 to BLEU-4, as an `evaluate` module. The card beside this file documents it."""

from artemis_hf.metrics.modules.base import NgramMetric


class Bleu(NgramMetric):
    folder = "bleu"
