"""The processor, whose code travels with a checkpoint, reads pictures as the package does."""

import base64
import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from transformers import ViTImageProcessor

from artemis_hf.data.images import as_rgb
from artemis_hf.models import SpeakerProcessor
from artemis_hf.models.tokenization_words import build_tokenizer

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
GREY = RGB[..., 0]
CUT_OUT = np.dstack([RGB, np.where(GREY < 128, 0, 255).astype(np.uint8)])
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
FILES = {  # what is saved, how, and what a viewer shows
    "cut-out.png": (CUT_OUT, {}, np.where(GREY[..., None] < 128, 255, RGB)),
    "phone.png": (np.rot90(RGB), {"exif": TURNED}, RGB),
    "deep.png": (GREY.astype(np.uint16) * 257, {}, np.dstack([GREY] * 3)),
    "phone.jpg": (np.rot90(RGB), {"exif": TURNED}, None),
    "phone.heic": (RGB, {}, None),
    "keyed.png": (GREY.astype(np.uint16) * 257, {"transparency": int(GREY[0, 0]) * 257}, None),
    "scan.tiff": (GREY.astype(np.uint16) * 15, {}, None),
    "floats.tiff": (GREY.astype(np.float32) / 255, {}, None),
    "keyed.gif": (RGB, {"transparency": 0}, None),
}


def seen(picture):
    images = ViTImageProcessor(do_resize=False, do_rescale=False, do_normalize=False)
    return SpeakerProcessor(images, build_tokenizer([]))(picture).pixel_values[0].permute(1, 2, 0).numpy()


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_any_form(name, tmp_path):
    pixels, options, shown = FILES[name]
    Image.fromarray(pixels).save(path := tmp_path / name, **options)
    content, expected = path.read_bytes(), as_rgb(path) if shown is None else shown
    text = base64.b64encode(content).decode()
    with Image.open(path) as opened:
        forms = path, str(path), content, io.BytesIO(content), {"bytes": content}, opened, text, f"data:;base64,{text}"
        for form in forms:
            np.testing.assert_array_equal(seen(form), expected)


@pytest.mark.parametrize(
    "array",
    [RGB, CUT_OUT, GREY, RGB / 255, RGB.astype(np.uint16) * 257, GREY > 99, torch.tensor(RGB).permute(2, 0, 1) / 255],
)
def test_an_array(array):
    np.testing.assert_array_equal(seen(array), as_rgb(array))


def test_a_missing_file_is_named():
    with pytest.raises(ValueError, match=r"no image lost\.jpg"):
        seen("lost.jpg")
