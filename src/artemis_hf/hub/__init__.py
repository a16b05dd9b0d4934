"""Publishing, and the import of the authors' checkpoints."""

from artemis_hf.hub.official import import_official
from artemis_hf.hub.publishing import export, push

__all__ = ["export", "import_official", "push"]
