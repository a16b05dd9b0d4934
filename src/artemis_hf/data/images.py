"""Find image files, and open any of them as upright RGB."""

import io
import logging
import os
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from artemis_hf.errors import InputError, one_line

logger = logging.getLogger(__name__)
register_heif_opener()

MAX_PIXELS = 150_000_000
EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif")

Picture = Any
"""A path, an open file, bytes, a PIL image, an array, a tensor, or an image that `datasets` has not decoded."""

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "HEIF")
_UNREAD = (".jxl", ".jp2", ".psd", ".svg", ".exr", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
_WARNING_FILTERS = threading.Lock()
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_JPEG_TAGS = {*range(0xE0, 0xF0), 0xFE}  # the application segments, and comments
_JPEG_END = b"\xff\xd9"


def open_image(source: str | Path) -> Image.Image:
    """Decode an image file to 8-bit RGB, turned as its EXIF data says, with any transparency on white.

    Args:
        source: A JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF or HEIF file of at most 150 million pixels.
    """
    with opened(Path(source)) as image:
        return upright_rgb(image)


def as_rgb(picture: Picture) -> Image.Image:
    """A file, its bytes, or an image, array or tensor in memory, as `open_image` gives it."""
    if isinstance(picture, dict):
        picture = picture.get("bytes") or picture.get("path")
    if isinstance(picture, Image.Image):
        return upright_rgb(picture.copy())
    if isinstance(picture, str | os.PathLike):
        return open_image(os.fspath(picture))
    if isinstance(picture, bytes | bytearray | memoryview) or hasattr(picture, "read"):
        with opened(picture if hasattr(picture, "read") else io.BytesIO(picture)) as image:
            return upright_rgb(image)
    if hasattr(picture, "detach"):
        picture = (picture.float() if picture.is_floating_point() else picture).detach().cpu().numpy()
    if not isinstance(picture, np.ndarray):
        raise InputError(f"An image cannot be a {type(picture).__name__}. Give a path, bytes, a PIL image or an array.")
    return upright_rgb(_from_array(picture))


def without_tags(source: Path, side: int) -> bytes:
    """An upright RGB JPEG of at most `side` pixels a side, with no tags. One that is such a JPEG keeps its pixels."""
    with opened(source) as image:
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if (image.format, image.mode) == ("JPEG", "RGB") and upright and max(image.size) <= side:
            image.load()
            return strip_jpeg(source.read_bytes())
        # A large JPEG decodes several times faster at a reduced size.
        scale = min(1, 2 * side / max(image.size))
        image.draft(None, (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
        picture = upright_rgb(image)
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=95)
    return content.getvalue()


def strip_jpeg(content: bytes) -> bytes:
    """A JPEG file without its tags, thumbnails and whatever follows the picture, such as a phone's video clip."""
    kept, position = [], 0
    while (marker := _JPEG_MARKER.search(content, position)) and marker[0] != _JPEG_END:
        end = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
        segment = content[marker.start() : end]
        # In their plain lengths, these two say only how the colours are coded.
        about_colours = segment.startswith((b"\xff\xe0\0\x10JFIF", b"\xff\xee\0\x0eAdobe"))
        is_tag = segment[1] in _JPEG_TAGS and not about_colours
        kept.append(content[position : marker.start() if is_tag else end])
        position = end
    return b"".join([*kept, content[position : marker.end() if marker else None]])


def as_pictures(given: Any) -> list[Picture]:
    """One picture or several, as a list. An array of four dimensions is a batch."""
    if hasattr(given, "ndim"):
        return list(given) if given.ndim == 4 else [given]
    single = isinstance(given, str | bytes | bytearray | memoryview | dict) or hasattr(given, "read")
    return [given] if single or not isinstance(given, Iterable) else list(given)


def find_images(paths: Sequence[str | Path]) -> list[Path]:
    """List the image files among some paths, without opening them.

    Args:
        paths: Files, which are taken as they are, and folders, which are searched at any depth. Hidden files and
            folders in them are left out.

    Returns:
        The files in the order of `paths`, each folder's sorted by name, without repeats.
    """
    found: list[Path] = []
    for path in map(Path, paths):
        if not os.path.lexists(path):  # A dangling link is found, and reported when it is opened.
            raise InputError(f"{path} does not exist. Give an image file or a folder of images.")
        images = list(_walk(path, frozenset())) if path.is_dir() else [path]
        if path.is_dir() and (unread := [file for file in images if file.name.lower().endswith(_UNREAD)]):
            logger.warning(f"Left out for their format: {len(unread):,} files, such as {unread[0]}. Save them as JPEG.")
            images = [file for file in images if not file.name.lower().endswith(_UNREAD)]
        if not images:
            raise InputError(f"{path} holds no images. Give a folder with {', '.join(EXTENSIONS)} files.")
        found += images
    if not found:
        raise InputError("No images were given. Give an image file or a folder of images.")
    return list(dict.fromkeys(found))


@contextmanager
def opened(source: Path | BinaryIO) -> Iterator[Image.Image]:
    """The image, not yet decoded. A failure to decode it within the block becomes an InputError."""
    path = source if isinstance(source, Path) else "The image"
    try:
        # Pillow warns below our own limit, and warning filters are shared between threads.
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(source, formats=_FORMATS)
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
        raise InputError(
            f"{path} is broken or cut short ({one_line(error)[:-1]}). Replace it with a whole JPEG or PNG."
        ) from error


def upright_rgb(image: Image.Image) -> Image.Image:
    """Decode an opened image into a new one that carries no metadata."""
    deep = 16 in getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    elif deep and image.mode == "RGB" and np.asarray(image).max() < 16:  # Pillow has kept only the high bytes.
        image = ImageOps.autocontrast(image, preserve_tone=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    image.info.clear()
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    # Only 16-bit modes fix their white point; 32-bit and float files use any of the customary ones.
    grey = Image.fromarray(_scaled(np.asarray(image), (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)))
    if "transparency" in image.info:
        grey.paste(255, mask=Image.fromarray(np.asarray(image) == image.info["transparency"]))
    return grey


def _scaled(pixels: np.ndarray, whites: Sequence[int]) -> np.ndarray:
    """To 8 bits, by the first white point that fits but for some overshoot."""
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    darkest, brightest = float(values.min()), float(values.max())
    white = next((white for white in whites if brightest <= 1.25 * white), brightest)
    # Scanners and cameras put 10 to 15 bits in files of 16, which would come out black.
    if darkest < brightest and (0 < brightest < white / 16 or brightest in (2**13 - 1, 2**14 - 1, 2**15 - 1)):
        white = brightest
    values *= 255 / white
    return values.clip(0, 255, out=values).round(out=values).astype(np.uint8)


def _from_array(pixels: np.ndarray) -> Image.Image:
    """[height, width], with any 1, 3 or 4 channels last or first."""
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if not pixels.size or pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError("An image's array is [height, width], with any 1, 3 or 4 channels first or last. Reshape it.")
    if pixels.dtype.kind not in "buif" or pixels.min() < -0.25:
        raise InputError("An image's array holds numbers from 0 to 1 or 255. Give it as it was before normalising.")
    if pixels.dtype != np.uint8:
        pixels = _scaled(pixels, (1, 255, 65535) if pixels.dtype.kind in "bf" else (255, 65535))
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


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
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():  # Only the first survives a link to itself.
            yield from _walk(folder / entry.name, ancestors | {real})
        elif entry.name.lower().endswith((*EXTENSIONS, *_UNREAD)):
            yield folder / entry.name
