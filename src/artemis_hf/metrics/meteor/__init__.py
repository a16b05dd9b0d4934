"""METEOR 1.5 for English, without a JVM."""

from typing import Literal

from artemis_hf.errors import InputError
from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.statistics import Statistics

MeteorAverage = Literal["corpus", "sentence"]


def meteor_available() -> bool:
    return False


def meteor_statistics(corpus: Corpus, average: MeteorAverage) -> Statistics:
    raise InputError("METEOR is not implemented yet. Leave it out of the metrics.")
