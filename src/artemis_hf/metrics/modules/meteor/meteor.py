"""METEOR 1.5, as an `evaluate` module. The card beside this file documents it."""

from artemis_hf.metrics.modules.base import NgramMetric


class Meteor(NgramMetric):
    folder = "meteor"
