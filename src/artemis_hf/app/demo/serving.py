"""Serve the demo."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import gradio as gr

from artemis_hf.app.demo.address import Address
from artemis_hf.app.demo.endpoints import Endpoints
from artemis_hf.app.demo.gallery import DemoGallery
from artemis_hf.app.demo.lazy import Lazy, in_turn
from artemis_hf.app.demo.page import add_page, look
from artemis_hf.app.demo.pictures import MAX_UPLOAD_MB, Uploads
from artemis_hf.app.demo.speakers import Speakers, finished_runs
from artemis_hf.app.demo.state import DemoState
from artemis_hf.app.demo.views import PictureView, view_at
from artemis_hf.app.server import launch, require_address
from artemis_hf.captioning import Speaker
from artemis_hf.captioning.classifier import ZERO_SHOT
from artemis_hf.captioning.vlm.processing import DEFAULT_VLM
from artemis_hf.classification import ImageClassifier
from artemis_hf.data.prepared import MANIFEST
from artemis_hf.emotions import EmotionSet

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
    load_speaker: Callable[[str | Path], Speaker] | None = None,
) -> gr.Blocks:
    """Serve the demo, which shows each picture with its explanations and its opposites.

    Args:
        models: The speakers' folders or Hub ids. By default they are the finished ones in `runs`.
        dataset: The pictures to show: a prepared folder or a folder of images. With neither this nor `index`, it is
            `artemis_v2` if that exists, and otherwise a synthetic gallery.
        index: A folder made by `build_index`. Without one, the demo makes its own.
        classifier: The folder or Hub id of the model that predicts emotions. The default is that of
            `ImageClassifier.load`.
        vlm: The chat model that answers where no trained speaker can.
        host: The address to listen on. Whoever can reach it can read the gallery.
        port: The port to listen on. By default it is the first free one from 7860.
        block: Serve until interrupted. If false, return as soon as the server runs.
        trust_remote_code: Allow the code in a model's folder or repository to run. This package's models do not need
            it.
        load_speaker: A function to use in place of `Speaker.load`. With one, every speaker is loaded before the server
            starts. Otherwise each is loaded when it is first used.

    Returns:
        The Gradio app, whose `close()` stops the server.
    """
    require_address(host)
    if dataset is None and index is None:
        dataset = "artemis_v2" if Path("artemis_v2", MANIFEST).is_file() else None
    load = load_speaker or partial(Speaker.load, trust_remote_code=trust_remote_code)
    speakers = Speakers(finished_runs(Path("runs")) if models is None else models, vlm, load)
    if load_speaker is not None:
        for entry in speakers.entries.values():
            entry.speaker.get()
    gallery = DemoGallery(dataset, index, classifier)
    emotion_sets = {gallery.emotions, *(entry.emotions for entry in speakers.entries.values())}
    classifiers = {each: _classifier(classifier, each, trust_remote_code) for each in emotion_sets}
    expiry = (_UPLOAD_SECONDS, _UPLOAD_SECONDS)
    with gr.Blocks(title="ArtEmis", analytics_enabled=False, fill_width=True, delete_cache=expiry) as pages:
        state = DemoState(gallery, speakers, classifiers, Uploads(gr.File(render=False).GRADIO_CACHE, gallery))
        add_page(state)
        Endpoints(state)
    pages.queue(max_size=_QUEUE, api_open=False)
    address = launch(pages, host, port, allowed_paths=gallery.served, max_file_size=f"{MAX_UPLOAD_MB}mb", **look())
    shown = "the synthetic gallery" if dataset is None and index is None else gallery.folder
    logger.info(f"Showing {shown} at {address}\nStop it with Ctrl+C.")
    if block:
        if load_speaker is None:
            _prepare_opening(state)
        pages.block_thread()
    return pages


def _classifier(source: str | None, emotions: EmotionSet, trust_remote_code: bool) -> Lazy[ImageClassifier]:
    load = in_turn(ImageClassifier.load, source, emotions=emotions, trust_remote_code=trust_remote_code)
    default = None if Path("runs", "image-emotion").is_dir() else ZERO_SHOT
    return Lazy("Loading the model that guesses emotions", load, source or default)


def _prepare_opening(state: DemoState) -> None:
    """So that the first visitor finds the answers there. A large download or indexing waits for someone to ask."""
    view = view_at(state, Address())
    quick_index = state.gallery.index.ready or state.gallery.synthetic
    if quick_index and isinstance(view, PictureView) and all(entry.trained for entry in view.entries):
        for _ in view.work():
            pass
