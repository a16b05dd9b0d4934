"""The classifiers that the commands use when none is named."""

import logging
from pathlib import Path

from artemis_hf.classification.run import read_record
from artemis_hf.data import PreparedDataset

logger = logging.getLogger(__name__)


def trained_classifier(task: str, dataset: PreparedDataset | None = None) -> str | None:
    """`runs/TASK`, where `train-classifier` leaves it. With `dataset`, only if that is what it learnt from."""
    folder = Path("runs") / task
    record = read_record(folder)
    if record is None or record["task"] != task:
        return None
    if dataset is not None and record["dataset"]["fingerprint"] != dataset.fingerprint:
        logger.warning(
            f"{folder} learnt from another dataset, so it is not used. To use it, name it with --classifier."
        )
        return None
    logger.info(
        f"Using the classifier {folder}{', trained on the synthetic gallery' * record['dataset']['synthetic']}."
    )
    return str(folder)
