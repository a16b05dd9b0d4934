"""Whole jobs, each behind one command."""

from artemis_hf.workflows.first_run import quickstart
from artemis_hf.workflows.training import train

__all__ = ["quickstart", "train"]
