"""The picture in view: a painting of the gallery or a visitor's upload, and where a speaker looked in it."""

import hashlib
import io
import re
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from artemis_hf.app.demo.gallery import DemoGallery, Painting
from artemis_hf.captioning import Attention
from artemis_hf.data import open_image
from artemis_hf.errors import InputError
from artemis_hf.reports.pages import embedded

MAX_UPLOAD_MB = 50
_MASK_SIDE, _BLUR, _DARKEST = 24, 1.5, 205
_LARGEST, _KEPT_UPLOADS = 2048, 8
_decoding = threading.Lock()  # a huge upload takes half a gigabyte


@dataclass(frozen=True)
class Picture:
    file: Path
    sha256: str
    image: Image.Image
    painting: Painting | None
    """Set if it is one of the gallery's, however it came."""

    @classmethod
    def of(cls, painting: Painting) -> "Picture":
        return cls(painting.file, painting.sha256, open_image(painting.file), painting)


class Uploads:
    """The files that Gradio has put in `folder`, each in a sub-folder that is named by a hash."""

    def __init__(self, folder: str | Path, gallery: DemoGallery) -> None:
        self._folder, self._gallery = Path(folder).resolve(), gallery
        self._read = lru_cache(_KEPT_UPLOADS)(self._decode)

    def named(self, name: str) -> Picture:
        files = sorted((self._folder / name).glob("*")) if re.fullmatch("[0-9a-f]{64}", name) else []
        if not files:
            raise InputError("This picture is no longer here: uploads are deleted within two hours. Upload it again.")
        return self.at(files[0])

    def at(self, path: str | Path) -> Picture:
        file = Path(path).resolve()
        if not file.is_relative_to(self._folder) or not file.is_file():
            raise InputError("That picture was not uploaded. Upload it again.")
        return self._read(file, file.stat().st_mtime_ns)

    def _decode(self, file: Path, modified: int) -> Picture:
        try:
            with _decoding:
                image = open_image(file)
                image.thumbnail((_LARGEST, _LARGEST), Image.Resampling.LANCZOS)
        except InputError as error:
            raise InputError(str(error).replace(str(file), file.name)) from error
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        return Picture(file, sha256, image, self._gallery.with_image(sha256))


def shades(attention: Attention) -> list[str]:
    """For each word, a picture to lay over the image that darkens what the speaker did not look at."""
    centres = (np.arange(_MASK_SIDE) + 0.5) / _MASK_SIDE
    left, top, right, bottom = attention.boxes.T[..., None, None]
    inside = (left <= centres) & (centres <= right) & (top <= centres[:, None]) & (centres[:, None] <= bottom)
    density = np.tensordot(attention.weights, inside / np.maximum(inside.sum((1, 2), keepdims=True), 1), 1)
    pictures = []
    for looked in gaussian_filter(density, (0, _BLUR, _BLUR), mode="nearest"):
        # Stretched, since the weight on the summary of the whole image is spread evenly and would hide the rest.
        below_peak = (looked.max() - looked) / max(np.ptp(looked), 1e-9)
        darkness = (_DARKEST * (1 - (1 - below_peak) ** 2)).astype(np.uint8)  # squared, for a clearer spot of light
        content = io.BytesIO()
        Image.fromarray(np.dstack([np.zeros_like(darkness), darkness])).save(content, "PNG")
        pictures.append(embedded(content.getvalue(), "image/png"))
    return pictures


def shaded_pieces(text: str, attention: Attention | None) -> list[tuple[str, str | None]]:
    """The text cut into its words, each with its shade, and what stands between them, with none."""
    pieces: list[tuple[str, str | None]] = []
    for word, shade in zip(attention.words, shades(attention), strict=True) if attention else ():
        before, found, after = text.partition(word)
        if found:  # a tokenizer may spell a mark otherwise than the text does
            pieces += [(before, None), (word, shade)]
            text = after
    return [piece for piece in [*pieces, (text, None)] if piece[0]]
