"""Model cards, and the import of the authors' checkpoints."""

from artemis_hf.hub.official import import_official

__all__ = ["import_official"]
