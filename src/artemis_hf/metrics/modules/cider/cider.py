"""CIDEr-D, as an `evaluate` module. The card beside this file documents it."""

from artemis_hf.metrics.modules.base import NgramMetric


class Cider(NgramMetric):
    folder = "cider"
