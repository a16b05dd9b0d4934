"""One interface over every speaker: load it, and caption images or whole folders."""

from artemis_hf.captioning.folders import caption_files
from artemis_hf.captioning.speaker import Attention, Caption, Speaker

__all__ = ["Attention", "Caption", "Speaker", "caption_files"]
