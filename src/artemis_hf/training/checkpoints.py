"""The model folder: a speaker, and the record of how it was trained."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from artemis_hf import __version__, models
from artemis_hf.errors import InputError, one_line
from artemis_hf.pretrained import model_file
from artemis_hf.storage import atomic_folder, require_format, require_own_folder, write_json
from artemis_hf.training.known_paintings import KNOWN_PAINTINGS
from artemis_hf.vlm.configuration import SETTINGS

RECORD, UNFINISHED, LOGS = "training.json", "checkpoint", "logs"
RESUME_POINT = f"{UNFINISHED}/state.pt"
_FORMAT_VERSION = 1
MODEL_FILES: tuple[str, ...] = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
MODEL_FILES += tuple(path.name for path in Path(models.__file__).parent.glob("[a-z]*.py"))
# What one kind of speaker leaves would mislead the loading of the next.
MODEL_FILES += ("config.json", "generation_config.json", "adapter_config.json", "adapter_model.safetensors")
MODEL_FILES += ("chat_template.jinja", SETTINGS, KNOWN_PAINTINGS)


@dataclass
class Record:
    """`paintings` maps each painting that the speaker has learnt from to its image's hash; `None` is unknown."""

    speaker: str
    recipe: dict[str, Any] = field(default_factory=dict)
    dataset: dict[str, Any] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)
    validation: dict[str, Any] = field(default_factory=dict)
    paintings: dict[str, str] | None = None
    version: str = __version__
    format_version: int = _FORMAT_VERSION

    @property
    def synthetic(self) -> bool:
        """Whether the speaker has learnt from the synthetic gallery alone."""
        return bool(self.run.get("synthetic"))


def load_record(source: str | Path) -> Record | None:
    if (path := model_file(source, RECORD)) is None:
        return None
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        require_format(path, content["format_version"], _FORMAT_VERSION)
        return Record(**{item.name: content[item.name] for item in fields(Record) if item.name in content})
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)} Restore it, or delete it.") from error


def require_model_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but a finished or unfinished run."""
    if not (folder / UNFINISHED / RECORD).is_file():
        require_own_folder(folder, RECORD, "a model folder", key="recipe")


@contextmanager
def saving_speaker(
    folder: Path, model: Any, processor: Any, record: Record, discard: tuple[str, ...] = ()
) -> Iterator[Path]:
    """Write the folder in one step. The block may add files; of the old folder, `discard` and the old speaker go."""
    with atomic_folder(folder, (*MODEL_FILES, *discard)) as draft:
        model.save_pretrained(draft)
        processor.save_pretrained(draft)
        write_json(draft / RECORD, asdict(record))
        yield draft
