"""Affective image captioning: given a painting and an emotion, say why it evokes that feeling."""

__version__ = "0.1.0"
