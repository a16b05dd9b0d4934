"""A chat model from the Hub that reads images, made to work like our own speakers."""

from artemis_hf.vlm.modeling import VlmModel

__all__ = ["VlmModel"]
