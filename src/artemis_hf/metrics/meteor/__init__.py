"""METEOR 1.5 for English, without a JVM."""

from artemis_hf.metrics.meteor.scoring import MeteorAverage, meteor_statistics
from artemis_hf.metrics.meteor.sources import meteor_available

__all__ = ["MeteorAverage", "meteor_available", "meteor_statistics"]
