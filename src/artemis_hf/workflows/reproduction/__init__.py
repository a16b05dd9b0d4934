"""The paper's experiments as one resumable job."""

from artemis_hf.workflows.reproduction.run import reproduce

__all__ = ["reproduce"]
