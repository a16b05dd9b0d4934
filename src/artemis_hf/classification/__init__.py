"""Emotion classifiers: of an image, of a caption, and of any text into the 28 GoEmotions labels."""

from artemis_hf.captioning.classifier import ImageClassifier
from artemis_hf.classification.tasks import train_classifier

__all__ = ["ImageClassifier", "train_classifier"]
