"""Whole jobs, each behind one command."""

from artemis_hf.workflows.reproduction import reproduce
from artemis_hf.workflows.studies import start_comparison, start_contrast
from artemis_hf.workflows.training import Quickstart, quickstart, train

__all__ = ["Quickstart", "quickstart", "reproduce", "start_comparison", "start_contrast", "train"]
