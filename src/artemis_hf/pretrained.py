"""Loading from a folder or the Hub: failures as one clear line, and no long wait where there is no network."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from artemis_hf.errors import InputError, one_line

logger = logging.getLogger(__name__)

_RECHECK_SECONDS = 300
_WEIGHTS = "model.safetensors"
_ONLINE = "Repeat this once while online, or give a folder that holds the model."


@contextmanager
def loading(what: str, source: str | Path, fix: str) -> Iterator[str]:
    """Around the loading of the model `source`, which the error calls "the `what`". It yields where to load from."""
    with loading_errors(what, source, fix):
        yield locate(source)


@contextmanager
def loading_errors(what: str, source: str | Path, fix: str) -> Iterator[None]:
    from huggingface_hub.errors import StrictDataclassError
    from huggingface_hub.utils import httpx
    from safetensors import SafetensorError

    try:
        yield
    except InputError:
        raise
    except httpx.TransportError as error:
        raise InputError(f"Cannot load the {what} {str(source)!r}: {one_line(error)} {_ONLINE}") from error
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
    """A file of a model's folder or Hub repository, if it has one. A Hub that fails is not taken for a missing file."""
    from huggingface_hub import constants, errors, hf_hub_download

    if (place := Path(locate(source))).exists():
        return place / name if (place / name).is_file() else None
    with loading_errors("model", source, _ONLINE):
        try:
            return Path(hf_hub_download(str(source), name))
        except (errors.RemoteEntryNotFoundError, errors.RepositoryNotFoundError, errors.HFValidationError):
            return None
        except errors.LocalEntryNotFoundError:
            if constants.HF_HUB_OFFLINE:
                return None
            raise


def short_name(source: str | Path) -> str:
    """A Hub id, or a folder's own name: the rest of its path is nobody else's business."""
    return Path(source).resolve().name if Path(source).exists() else str(source)


def locate(source: str | Path) -> str:
    """`source`, or its downloaded copy if the Hub fails: its client would retry each file for minutes."""
    from huggingface_hub import constants, snapshot_download

    if Path(source).exists() or constants.HF_HUB_OFFLINE:
        return str(source)
    answers = _answers(constants.ENDPOINT, time.time() // _RECHECK_SECONDS)
    if str(source) not in answers and not any(answers.values()):
        answers[str(source)] = _ask_once(str(source), constants.ENDPOINT)
    if (trouble := next(filter(None, answers.values()), None)) is None:
        return str(source)
    try:
        return str(snapshot_download(str(source), local_files_only=True, ignore_patterns="*"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {str(source)!r}: {trouble} {_ONLINE}") from error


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


@lru_cache(maxsize=1)
def _answers(endpoint: str, period: float) -> dict[str, str | None]:
    """For each model that the Hub was asked about in this period, what went wrong."""
    return {}


def _ask_once(name: str, endpoint: str) -> str | None:
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.utils import httpx

    try:
        size = get_hf_file_metadata(hf_hub_url(name, _WEIGHTS)).size
    except httpx.TransportError as error:
        return f"{endpoint} does not answer ({type(error).__name__})."
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        fails = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        return f"{endpoint} fails with the server error {status}." if fails else None
    except errors.HFValidationError:  # the loader will say what is wrong with the name
        return None
    if size and try_to_load_from_cache(name, _WEIGHTS) is None:
        logger.warning(f"Downloading {name} once: {size / 1e6:,.0f} MB.")
    return None
