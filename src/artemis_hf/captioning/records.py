"""What a model's folder says of how the model was trained."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from artemis_hf import __version__
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import EmotionSet
from artemis_hf.errors import InputError, one_line
from artemis_hf.pretrained import model_file
from artemis_hf.storage import require_format

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
RECORD, CLASSIFIER_RECORD, UNFINISHED = "training.json", "classifier.json", "checkpoint"
SHIPPED = "shipped"
"""The name of the speaker that comes with the package. A folder of that name is `./shipped`."""
_SHIPPED_FOLDER = Path(__file__).parent / SHIPPED
_Content = TypeVar("_Content")


def default_speaker_path() -> str:
    """Give the folder of the shipped speaker's adapter, which stock `from_pretrained` and `pipeline` can load."""
    return str(_SHIPPED_FOLDER)


def resolve_source(source: str | Path) -> str | Path:
    return default_speaker_path() if source == SHIPPED else source


@dataclass
class Record:
    """A speaker's. `paintings` maps each painting that it has learnt from to its image's hash; `None` is unknown."""

    speaker: str
    recipe: dict[str, Any] = field(default_factory=dict)
    dataset: dict[str, Any] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] = field(default_factory=dict)
    paintings: dict[str, str] | None = None
    version: str = __version__
    format_version: int = FORMAT_VERSION

    @property
    def synthetic(self) -> bool:
        """Whether the speaker has learnt from the synthetic gallery alone."""
        return bool(self.run.get("synthetic"))

    @property
    def emotions(self) -> EmotionSet:
        """Those of its dataset, whether or not the speaker is grounded on them."""
        return EmotionSet.of(self.dataset.get("emotions"))


def read_versioned(
    source: str | Path, name: str, parse: Callable[[Any], _Content], newest: int = FORMAT_VERSION
) -> _Content | None:
    """A JSON file of a model's folder or Hub repository, if it has one."""
    if (path := model_file(resolve_source(source), name)) is None:
        return None
    try:
        if not (content := json.loads(path.read_bytes())):  # the first release marked unfinished classifiers so
            return None
        require_format(path, content["format_version"], newest)
        return parse(content)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)} Restore it, or train again.") from error


def load_record(source: str | Path) -> Record | None:
    names = {item.name for item in fields(Record)}
    return read_versioned(source, RECORD, lambda content: Record(**{key: content[key] for key in names & set(content)}))


def load_classifier_record(folder: Path) -> dict[str, Any] | None:
    return read_versioned(folder, CLASSIFIER_RECORD, dict) if folder.is_dir() else None


def trained_classifier(
    task: str, dataset: PreparedDataset | None = None, emotions: EmotionSet | None = None
) -> str | None:
    """`runs/TASK`, where `train-classifier` leaves it. With `dataset` or `emotions`, only if it learnt from those."""
    folder = Path("runs") / task
    if (record := load_classifier_record(folder)) is None or record.get("task") != task:
        return None
    other_emotions = emotions is not None and set(emotions) != set(EmotionSet.of(record["dataset"].get("emotions")))
    if other_emotions or (dataset is not None and record["dataset"]["fingerprint"] != dataset.fingerprint):
        logger.warning(
            f"{folder} learnt from another dataset, so it is not used. To use it, name it with --classifier."
        )
        return None
    origin = ", trained on the synthetic gallery" if record["dataset"]["synthetic"] else ""
    logger.info(f"Using the classifier {folder}{origin}.")
    return str(folder)
