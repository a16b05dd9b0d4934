"""The visitor's picture: how it is chosen, read, and shown again with where a speaker looked."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
from PIL import Image

from artemis_hf.app.gallery import DemoGallery
from artemis_hf.captioning import Attention
from artemis_hf.data import open_image
from artemis_hf.errors import InputError
from artemis_hf.evaluation.pages import embedded

MAX_UPLOAD_MB = 50
_EXAMPLES, _MASK_SIDE, _LARGEST = 12, 24, 2048


@dataclass(frozen=True)
class Upload:
    file: Path
    image: Image.Image
    in_gallery: bool


class PicturePicker:
    """Events must take `image` with `preprocess=False`: Gradio's own reader gives no cause for a broken file."""

    def __init__(self, gallery: DemoGallery, name: str) -> None:
        self.gallery = gallery
        self.image = gr.Image(
            label="Your picture",
            type="filepath",
            sources=["upload", "clipboard"],
            buttons=[],
            height=300,
            elem_id=f"{name}-image",
        )
        examples = self.gallery.examples(_EXAMPLES)

        def pick(event: gr.SelectData) -> str:
            return examples[event.index]

        gr.Gallery(
            examples,
            label="Or pick one of the synthetic gallery" if self.gallery.synthetic else "Or pick one",
            columns=6,
            allow_preview=False,
            interactive=False,
            buttons=[],
            object_fit="cover",
            elem_id=f"{name}-examples",
            elem_classes="examples",
        ).select(pick, None, self.image, queue=False, api_visibility="private", show_progress="hidden")

    def read(self, upload: dict[str, Any] | None) -> Upload:
        if not upload or not upload.get("path"):
            raise InputError("There is no picture yet. Upload one, or pick one of the gallery.")
        file = Path(upload["path"]).resolve()
        if not file.is_relative_to(Path(self.image.GRADIO_CACHE).resolve()):
            raise InputError("That picture was not uploaded. Upload it again.")
        try:
            image = open_image(file)
        except InputError as error:
            raise InputError(str(error).replace(str(file), file.name)) from error
        image.thumbnail((_LARGEST, _LARGEST), Image.Resampling.LANCZOS)
        return Upload(file, image, self.gallery.holds(file))


def shades(attention: Attention) -> list[tuple[str, str]]:
    """Each word, with a picture to lay over the image that darkens what the speaker did not look at."""
    centres = (np.arange(_MASK_SIDE) + 0.5) / _MASK_SIDE
    left, top, right, bottom = attention.boxes.T[..., None, None]
    inside = (left <= centres) & (centres <= right) & (top <= centres[:, None]) & (centres[:, None] <= bottom)
    density = np.tensordot(attention.weights, inside / np.maximum(inside.sum((1, 2), keepdims=True), 1), 1)
    pictures = []
    for word, looked in zip(attention.words, density, strict=True):
        # Stretched, since the weight on the summary of the whole image is spread evenly and would hide the rest.
        darkness = (215 * (looked.max() - looked) / max(np.ptp(looked), 1e-9)).astype(np.uint8)
        content = io.BytesIO()
        Image.fromarray(np.dstack([np.zeros_like(darkness), darkness])).save(content, "PNG")
        pictures.append((word, embedded(content.getvalue(), "image/png")))
    return pictures
