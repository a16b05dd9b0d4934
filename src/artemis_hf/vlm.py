"""The released name of the vlm speaker, which recipes and records hold."""

from artemis_hf.captioning.vlm.modeling import VlmModel

__all__ = ["VlmModel"]
