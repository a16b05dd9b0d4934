"""METEOR 1.5 for English, without a JVM."""

from artemis_hf.metrics.meteor.lexicon import meteor_available
from artemis_hf.metrics.meteor.scoring import MeteorAverage, meteor_statistics

__all__ = ["MeteorAverage", "meteor_available", "meteor_statistics"]
