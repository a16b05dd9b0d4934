"""The demo as a Hugging Face Space runs it."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from huggingface_hub import snapshot_download

from artemis_hf.app.demo.serving import serve_demo
from artemis_hf.cache import cache_dir
from artemis_hf.captioning import Speaker
from artemis_hf.captioning.vlm.processing import DEFAULT_VLM
from artemis_hf.data.image_shards import SHARD_FOLDER
from artemis_hf.data.splits import SUBSETS
from artemis_hf.errors import InputError, one_line

_GPU_SECONDS = 30  # a visitor needs this much of their quota left, and is charged what the captions take


def serve_space() -> None:
    """Serve the demo as a Hugging Face Space does, until interrupted.

    Environment variables stand in for the arguments of `serve_demo`. All are optional.

    | Variable | What it names |
    |---|---|
    | `ARTEMIS_MODEL` | The speakers' folders or Hub ids, with commas between. |
    | `ARTEMIS_DATASET` | The dataset's folder, or a repository made by `push`. |
    | `ARTEMIS_INDEX` | The index's folder, or a repository made by `push`. |
    | `ARTEMIS_CLASSIFIER` | The model that predicts emotions. |
    | `ARTEMIS_VLM` | The chat model that answers where no trained speaker can. |
    | `GRADIO_SERVER_NAME` | The address to listen on, which is 127.0.0.1 by default. |
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("artemis_hf").setLevel(logging.INFO)
    zero_gpu = os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
    if zero_gpu:
        # torch claims a GPU there, but only a `spaces.GPU` function may compute on it: all but the speakers stay off.
        os.environ["ACCELERATE_USE_CPU"] = "1"
    serve_demo(
        [name.strip() for name in os.environ.get("ARTEMIS_MODEL", "").split(",") if name.strip()],
        dataset=_fetched("ARTEMIS_DATASET"),
        index=_fetched("ARTEMIS_INDEX"),
        classifier=os.environ.get("ARTEMIS_CLASSIFIER") or None,
        vlm=os.environ.get("ARTEMIS_VLM") or DEFAULT_VLM,
        host=os.environ.get("GRADIO_SERVER_NAME") or "127.0.0.1",
        load_speaker=_zero_gpu_speaker if zero_gpu else None,
    )


def _zero_gpu_speaker(source: str | Path) -> Speaker:
    """ZeroGPU sets aside what is put on `cuda` before the launch, and runs `caption` in a fork that has a real GPU."""
    spaces = import_module("spaces")  # which Spaces install; mypy would take the clone's folder for it
    # ZeroGPU intercepts torch in the main thread, where shapes become plain tuples and SmolVLM fails to load.
    with ThreadPoolExecutor(1) as elsewhere:
        speaker = elsewhere.submit(Speaker.load, source, device="cpu", float32=True).result()
    speaker.model.to("cuda")
    speaker.caption = spaces.GPU(speaker.caption, duration=_GPU_SECONDS)  # type: ignore[method-assign]
    if hasattr(speaker.model, "predicted_words"):  # for the other kinds it would borrow a GPU to do nothing
        speaker.predicted_words = spaces.GPU(speaker.predicted_words, duration=_GPU_SECONDS)  # type: ignore[method-assign]
    return speaker


def _fetched(variable: str) -> str | None:
    source = os.environ.get(variable, "").strip()
    if not source or Path(source).exists():
        return source or None
    try:
        folder = snapshot_download(
            source,
            repo_type="dataset",
            # A plain folder: the Hub's cache holds links that lead out of the folders that may be served.
            local_dir=cache_dir("hub") / source.replace("/", "--"),
            ignore_patterns=[f"{SHARD_FOLDER}/{subset}/*" for subset in SUBSETS],  # they repeat the paintings
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot fetch {variable}={source}: {one_line(error)} Name a dataset repository made by `artemis-hf push`, "
            "and for a private one, set the secret HF_TOKEN."
        ) from error
    return str(folder)
