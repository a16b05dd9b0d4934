"""The model folder: a speaker, and the record of how it was trained."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, AutoConfig, AutoModel, AutoProcessor

from artemis_hf import __version__, models
from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import atomic_folder, model_file, require_own_folder, write_json
from artemis_hf.training.known_paintings import KNOWN_PAINTINGS
from artemis_hf.vlm.configuration import SETTINGS, VlmConfig
from artemis_hf.vlm.loading import load_chat_model, load_tuned

RECORD, UNFINISHED, LOGS = "training.json", "checkpoint", "logs"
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


def load_speaker(
    source: str | Path, trust_remote_code: bool = False, vlm_dtype: torch.dtype = torch.float32
) -> tuple[Any, Any]:
    """The model and the processor from a folder or the Hub. Our own models are in float32."""
    check_source(source)
    with loading_errors(source):
        if (tuned := VlmConfig.read(source)) is not None:
            return load_tuned(source, tuned, vlm_dtype, trust_remote_code)
        config = AutoConfig.from_pretrained(source, trust_remote_code=trust_remote_code)
        if not hasattr(config, "beam_temperature"):
            remote = "AutoModelForImageTextToText" in getattr(config, "auto_map", ())
            if not remote and type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                raise ValueError(f"It is a {config.model_type} model, not an artemis-hf speaker or a chat model.")
            return load_chat_model(source, VlmConfig(), vlm_dtype, trust_remote_code)
        model, report = AutoModel.from_pretrained(
            source, config=config, dtype=torch.float32, trust_remote_code=trust_remote_code, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"It has no weights for {min(report['missing_keys'])}.")
        return model, AutoProcessor.from_pretrained(source, trust_remote_code=trust_remote_code)


@contextmanager
def loading_errors(source: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, ImportError, SafetensorError, StrictDataclassError) as error:
        raise InputError(
            f"Cannot load the speaker {str(source)!r}: {one_line(error)} "
            "Give a folder made by `artemis-hf train`, or a Hub id while online."
        ) from error


def load_record(source: str | Path) -> Record | None:
    if (path := model_file(source, RECORD)) is None:
        return None
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
        newer = content["format_version"] > _FORMAT_VERSION
        record = Record(**{item.name: content[item.name] for item in fields(Record)})
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {one_line(error)} Restore it, or delete it.") from error
    if newer:
        raise InputError(f"{path} was written by a newer artemis-hf. Upgrade artemis-hf.")
    return record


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


def check_source(source: str | Path) -> None:
    """Refuse, without loading anything, a path that cannot be a speaker."""
    folder = Path(source)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the folder that holds the speaker.")
    if folder.is_dir() and not any((folder / name).is_file() for name in ("config.json", SETTINGS)):
        if (folder / UNFINISHED).is_dir():
            raise InputError(
                f"{folder} is an unfinished run. Finish it with `artemis-hf train --resume`; "
                f"its best epoch so far, if any, is {folder / UNFINISHED / 'best'}."
            )
        raise InputError(f"{folder} holds no speaker: it has no config.json. Train one with `artemis-hf train`.")
    local = folder.is_absolute() or len(folder.parts) != 2 or folder.parent.is_dir()  # a Hub id is owner/name
    if local and not folder.exists():
        raise InputError(f"There is no folder {folder}. Check the path, or train a speaker with `artemis-hf train`.")
