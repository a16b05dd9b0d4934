"""Look-alike paintings: an index of image vectors, opposite-emotion search, and the paper's candidates."""

from artemis_hf.contrast.candidates import choose_candidates
from artemis_hf.contrast.index import Index
from artemis_hf.contrast.indexing import build_index
from artemis_hf.contrast.opposites import Match, Opposites, find_opposites

__all__ = ["Index", "Match", "Opposites", "build_index", "choose_candidates", "find_opposites"]
