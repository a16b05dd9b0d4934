"""Emotion classifiers: of an image, of a caption, and of any text into the 28 GoEmotions labels."""

from artemis_hf.classification.image_classifier import ImageClassifier
from artemis_hf.classification.run import train_classifier

__all__ = ["ImageClassifier", "train_classifier"]
