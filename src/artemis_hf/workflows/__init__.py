"""Whole jobs, each behind one command."""

from artemis_hf.workflows.first_run import Quickstart, quickstart
from artemis_hf.workflows.training import train

__all__ = ["Quickstart", "quickstart", "train"]
