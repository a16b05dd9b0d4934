"""Loading from a folder or the Hub: failures as one clear line, and no long wait where there is no network."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from artemis_hf.errors import InputError, one_line

logger = logging.getLogger(__name__)

_WAIT_SECONDS, _RECHECK_SECONDS = 5, 300


@contextmanager
def loading(what: str, source: str | Path, fix: str) -> Iterator[str]:
    """Around the loading of the model `source`, which the error calls "the `what`". It yields where to load from."""
    with loading_errors(what, source, fix):
        yield locate(source)


@contextmanager
def loading_errors(what: str, source: str | Path, fix: str) -> Iterator[None]:
    from huggingface_hub.errors import StrictDataclassError
    from safetensors import SafetensorError

    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, ImportError, SafetensorError, StrictDataclassError) as error:
        raise InputError(f"Cannot load the {what} {str(source)!r}: {one_line(error)} {fix}") from error


def load_whole(auto_class: Any, source: str | Path, trust_remote_code: bool = False, **options: Any) -> Any:
    """transformers would fill in missing weights with random ones, and ask the Hub for kernels even when offline."""
    model, report = auto_class.from_pretrained(
        source, trust_remote_code=trust_remote_code, output_loading_info=True, use_kernels=False, **options
    )
    if report["missing_keys"]:
        raise ValueError(f"It has no weights for {min(report['missing_keys'])}.")
    return model


def model_file(source: str | Path, name: str) -> Path | None:
    """A file of a model's folder or Hub repository, if it has one."""
    from transformers.utils import cached_file

    try:
        return Path(str(cached_file(locate(source), name)))
    except (OSError, ValueError):
        return None


def short_name(source: str | Path) -> str:
    """A Hub id, or a folder's own name: the rest of its path is nobody else's business."""
    return Path(source).resolve().name if Path(source).exists() else str(source)


def locate(source: str | Path) -> str:
    """`source`, or its downloaded copy if the Hub does not answer: its client would retry each file for minutes."""
    from huggingface_hub import constants, snapshot_download

    if Path(source).exists() or constants.HF_HUB_OFFLINE:
        return str(source)
    if _answers(constants.ENDPOINT, time.time() // _RECHECK_SECONDS):
        _announce_download(str(source))
        return str(source)
    return str(snapshot_download(str(source), local_files_only=True, ignore_patterns="*"))


@contextmanager
def quiet_loading() -> Iterator[None]:
    """transformers reports every weight of an unused head or text tower. The ones that matter are checked."""
    from transformers.utils import logging as messages

    verbosity = messages.get_verbosity()
    messages.set_verbosity_error()
    try:
        yield
    finally:
        messages.set_verbosity(verbosity)


@cache
def _announce_download(name: str) -> None:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    with suppress(OSError, ValueError):  # the loader will say what is wrong
        if try_to_load_from_cache(name, "model.safetensors") is None:
            size = get_hf_file_metadata(hf_hub_url(name, "model.safetensors")).size or 0
            logger.warning(f"Downloading {name} once: {size / 1e6:,.0f} MB.")


@lru_cache(maxsize=4)
def _answers(endpoint: str, period: float) -> bool:
    from huggingface_hub import get_session

    try:
        get_session().head(endpoint, timeout=_WAIT_SECONDS, follow_redirects=False)
    except Exception as error:  # the classes belong to whichever HTTP library the client is built on
        logger.warning(f"{endpoint} does not answer ({type(error).__name__}). Only models downloaded before can load.")
        return False
    return True
