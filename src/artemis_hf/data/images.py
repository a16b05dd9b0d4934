"""Find image files, and open any of them as upright RGB."""

import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from artemis_hf.errors import InputError

MAX_PIXELS = 150_000_000
EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif")

Picture = str | Path | Image.Image

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
_WARNING_FILTERS = threading.Lock()


def open_image(source: str | Path) -> Image.Image:
    """Decode a file to 8-bit RGB, turned as its EXIF data says, with any transparency on white."""
    with opened(Path(source)) as image:
        return upright_rgb(image)


def as_rgb(picture: Picture) -> Image.Image:
    """A file or an image in memory, as `open_image` gives it."""
    return upright_rgb(picture.copy()) if isinstance(picture, Image.Image) else open_image(picture)


def find_images(paths: Sequence[str | Path]) -> list[Path]:
    """Files as they are given, and the images in folders at any depth, sorted, without hidden ones."""
    found: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give an image file or a folder of images.")
        images = list(_walk(path, frozenset())) if path.is_dir() else [path]
        if not images:
            raise InputError(f"{path} holds no images. Give a folder with {', '.join(EXTENSIONS)} files.")
        found += images
    if not found:
        raise InputError("No images were given. Give an image file or a folder of images.")
    return list(dict.fromkeys(found))


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. A failure to decode it within the block becomes an InputError."""
    try:
        # Pillow warns below our own limit, and warning filters are shared between threads.
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_FORMATS)
        with image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Scale it down.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path} is not an image in a known format. Save it as JPEG or PNG.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # All come from Pillow's decoders.
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        raise InputError(f"{path} is broken or cut short ({error}). Replace it with a whole copy.") from error


def upright_rgb(image: Image.Image) -> Image.Image:
    """Decode an opened image into a new one that carries no metadata."""
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.nan_to_num(np.array(image, dtype=np.float32), copy=False)
    brightest = float(values.max())
    # Only 16-bit modes fix their white point; 32-bit and float files use any of the customary ones.
    usual = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
    values *= 255 / next((white for white in usual if brightest <= white), brightest)
    grey = Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))
    if "transparency" in image.info:
        grey.paste(255, mask=Image.fromarray(np.asarray(image) == image.info["transparency"]))
    return grey


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A link back to a folder above.
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, ancestors | {real})
        elif entry.name.lower().endswith(EXTENSIONS):
            yield folder / entry.name
