"""One interface over every speaker: load it, and caption images or whole folders."""

from artemis_hf.captioning.caption_file import CaptionRow
from artemis_hf.captioning.folders import CaptionedFiles, caption_files
from artemis_hf.captioning.records import default_speaker_path
from artemis_hf.captioning.speaker import Attention, Caption, Speaker

__all__ = ["Attention", "Caption", "CaptionRow", "CaptionedFiles", "Speaker", "caption_files", "default_speaker_path"]
