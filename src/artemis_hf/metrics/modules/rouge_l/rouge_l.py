"""ROUGE-L, as an `evaluate` module. The card beside this file documents it."""

from artemis_hf.metrics.modules.base import NgramMetric


class RougeL(NgramMetric):
    folder = "rouge_l"
