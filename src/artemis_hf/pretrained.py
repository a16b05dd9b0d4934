"""Loading from a folder or the Hub: failures as one clear line, and no long wait where there is no network."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from artemis_hf.errors import InputError, one_line

logger = logging.getLogger(__name__)

_WAIT_SECONDS, _RECHECK_SECONDS = 5, 300
_OFFLINE = threading.RLock()  # the switch is the whole process's


@contextmanager
def loading(what: str, source: str | Path, fix: str) -> Iterator[None]:
    """Around the loading of the model `source`, which the error calls "the `what`"."""
    from huggingface_hub.errors import StrictDataclassError
    from safetensors import SafetensorError

    try:
        with hub_or_cache(source):
            yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, ImportError, SafetensorError, StrictDataclassError) as error:
        raise InputError(f"Cannot load the {what} {str(source)!r}: {one_line(error)} {fix}") from error


def load_whole(auto_class: Any, source: str | Path, trust_remote_code: bool = False, **options: Any) -> Any:
    """transformers would fill in missing weights with random ones."""
    model, report = auto_class.from_pretrained(
        source, trust_remote_code=trust_remote_code, output_loading_info=True, **options
    )
    if report["missing_keys"]:
        raise ValueError(f"It has no weights for {min(report['missing_keys'])}.")
    return model


def model_file(source: str | Path, name: str) -> Path | None:
    """A file of a model's folder or Hub repository, if it has one."""
    from transformers.utils import cached_file

    try:
        with hub_or_cache(source):
            return Path(str(cached_file(source, name)))
    except OSError:
        return None


def short_name(source: str | Path) -> str:
    """A Hub id, or a folder's own name: the rest of its path is nobody else's business."""
    return Path(source).resolve().name if Path(source).exists() else str(source)


@contextmanager
def hub_or_cache(source: str | Path) -> Iterator[None]:
    """Offline within the block if the Hub does not answer. Its client would retry each file for minutes."""
    from huggingface_hub import constants

    if Path(source).exists() or _answers(constants.ENDPOINT, constants.HF_HUB_OFFLINE, time.time() // _RECHECK_SECONDS):
        yield
        return
    with _OFFLINE:
        before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
        try:
            yield
        finally:
            constants.HF_HUB_OFFLINE = before


@lru_cache(maxsize=4)
def _answers(endpoint: str, offline: bool, period: float) -> bool:
    from huggingface_hub import get_session

    if offline:
        return False
    try:
        get_session().head(endpoint, timeout=_WAIT_SECONDS, follow_redirects=False)
    except Exception as error:  # the classes belong to whichever HTTP library the client is built on
        logger.warning(f"{endpoint} does not answer ({type(error).__name__}). Only models downloaded before can load.")
        return False
    return True
