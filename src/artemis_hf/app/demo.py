"""Serve the demo."""

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import gradio as gr
from huggingface_hub import snapshot_download

from artemis_hf.app.caption_page import CaptionPage
from artemis_hf.app.explore_page import ExplorePage
from artemis_hf.app.gallery import DemoGallery
from artemis_hf.app.lazy import Lazy
from artemis_hf.app.markup import fragment
from artemis_hf.app.opposite_page import OppositePage
from artemis_hf.app.pictures import MAX_UPLOAD_MB
from artemis_hf.app.server import launch, require_address
from artemis_hf.app.speakers import Speakers, finished_runs
from artemis_hf.captioning.vlm.processing import DEFAULT_VLM
from artemis_hf.classification import ImageClassifier
from artemis_hf.data.prepared import MANIFEST
from artemis_hf.errors import InputError, one_line
from artemis_hf.storage import cache_dir

logger = logging.getLogger(__name__)

_QUEUE, _UPLOAD_SECONDS = 64, 3600


def serve_demo(
    models: Sequence[str | Path] | None = None,
    *,
    dataset: str | Path | None = None,
    index: str | Path | None = None,
    classifier: str | None = None,
    vlm: str = DEFAULT_VLM,
    host: str = "127.0.0.1",
    port: int | None = None,
    block: bool = True,
    trust_remote_code: bool = False,
) -> gr.Blocks:
    """Serve the demo until interrupted, or without `block`, until the result's `close()`.

    `models` default to those in `runs`. `dataset` is a prepared folder or a folder of images. With neither it nor
    `index`, it is `artemis_v2` if that exists, and otherwise a synthetic gallery. `vlm` is the chat
    model that answers where no trained speaker can.
    """
    require_address(host)
    if dataset is None and index is None:
        dataset = "artemis_v2" if Path("artemis_v2", MANIFEST).is_file() else None
    speakers = Speakers(finished_runs(Path("runs")) if models is None else models, vlm, trust_remote_code)
    gallery = DemoGallery(dataset, index, classifier)
    load = partial(ImageClassifier.load, classifier, trust_remote_code=trust_remote_code)
    sets = {gallery.emotions, *(entry.emotions for entry in speakers.entries.values())}
    judges = {each: Lazy("Loading the emotion classifier", partial(load, emotions=each)) for each in sets}
    with gr.Blocks(title="ArtEmis", analytics_enabled=False, delete_cache=(_UPLOAD_SECONDS, _UPLOAD_SECONDS)) as pages:
        gr.HTML(fragment("heading", gallery.synthetic), padding=False)
        with gr.Tab("Caption"):
            CaptionPage(gallery, speakers, judges)
        with gr.Tab("Opposite emotion"):
            OppositePage(gallery, judges[gallery.emotions])
        with gr.Tab("Explore"):
            ExplorePage(gallery)
    pages.queue(max_size=_QUEUE, api_open=False)
    address = launch(
        pages, host, port, allowed_paths=gallery.served, max_file_size=f"{MAX_UPLOAD_MB}mb", footer_links=["api"]
    )
    logger.info(f"Showing {gallery.folder} at {address} Stop it with Ctrl+C.")
    if block:
        pages.block_thread()
    return pages


def serve_space() -> None:
    """The demo as a Hugging Face Space runs it: the `ARTEMIS_*` variables name folders or Hub repositories."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("artemis_hf").setLevel(logging.INFO)
    serve_demo(
        [name.strip() for name in os.environ.get("ARTEMIS_MODEL", "").split(",") if name.strip()],
        dataset=_fetched("ARTEMIS_DATASET"),
        index=_fetched("ARTEMIS_INDEX"),
        classifier=os.environ.get("ARTEMIS_CLASSIFIER") or None,
        vlm=os.environ.get("ARTEMIS_VLM") or DEFAULT_VLM,
        host=os.environ.get("GRADIO_SERVER_NAME") or "127.0.0.1",
    )


def _fetched(variable: str) -> str | None:
    source = os.environ.get(variable, "").strip()
    if not source or Path(source).exists():
        return source or None
    try:
        # Into a plain folder: the Hub's cache holds links that lead out of the folders that may be served.
        return str(
            snapshot_download(source, repo_type="dataset", local_dir=cache_dir("hub") / source.replace("/", "--"))
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot fetch {variable}={source}: {one_line(error)} Name a dataset repository made by `artemis-hf push`, "
            "and for a private one, set the secret HF_TOKEN."
        ) from error
