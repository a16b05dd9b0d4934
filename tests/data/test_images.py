import io
import logging
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from artemis_hf.data import find_images, open_image
from artemis_hf.data.images import as_pictures, as_rgb
from artemis_hf.errors import InputError


def palette_image():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


MODES = {
    "grey.jpg": (Image.new("L", (4, 4), 90), {}, (90, 90, 90)),
    "bilevel.png": (Image.new("1", (4, 4), 1), {}, (255, 255, 255)),
    "cyan.jpg": (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), {}, (0, 255, 255)),
    "clear.png": (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), {}, (255, 255, 255)),
    "half-clear.webp": (Image.new("RGBA", (4, 4), (255, 0, 0, 128)), {"lossless": True}, (255, 127, 127)),
    "grey-clear.png": (Image.new("LA", (4, 4), (0, 0)), {}, (255, 255, 255)),
    "palette.png": (palette_image(), {}, (200, 100, 50)),
    "palette-clear.gif": (palette_image(), {"transparency": 1}, (255, 255, 255)),
    "16-bit.png": (Image.new("I;16", (4, 4), 100 * 257), {}, (100, 100, 100)),
    "16-bit-dark.tif": (Image.new("I;16", (4, 4), 250), {}, (1, 1, 1)),
    "16-bit-clear.png": (Image.new("I;16", (4, 4), 9), {"transparency": 9}, (255, 255, 255)),
    "float.tif": (Image.new("F", (4, 4), 0.2), {}, (51, 51, 51)),
}


@pytest.mark.parametrize("name", MODES)
def test_every_mode_becomes_rgb(tmp_path, name):
    image, options, expected = MODES[name]
    image.save(tmp_path / name, **options)
    opened = open_image(tmp_path / name)
    assert opened.mode == "RGB"
    assert opened.getpixel((1, 1)) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_exif_rotation_is_applied_once(tmp_path, suffix):
    image = Image.new("RGB", (32, 16))
    image.paste("white", (0, 0, 16, 16))
    exif = Image.Exif()
    exif[274] = 6  # A quarter turn clockwise: the left half goes to the top.
    image.save(tmp_path / f"turned{suffix}", exif=exif)
    opened = open_image(str(tmp_path / f"turned{suffix}"))
    assert opened.size == (16, 32)
    assert opened.getpixel((8, 4))[0] > 240 > 15 > opened.getpixel((8, 28))[0]
    assert 274 not in opened.getexif()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".bmp"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_file(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=rf"cut\{suffix} is broken or cut short"):
        open_image(path)


def test_missing_and_foreign_files(tmp_path):
    with pytest.raises(InputError, match=r"absent\.jpg: No such file"):
        open_image(tmp_path / "absent.jpg")
    (tmp_path / "page.jpg").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"page\.jpg is not an image"):
        open_image(tmp_path / "page.jpg")


@pytest.mark.parametrize("side", [12_500, 60_000])
@pytest.mark.filterwarnings("error")
def test_pixel_limit_is_checked_on_the_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="over the limit of 150,000,000 pixels"):
        open_image(path)


def test_find_images(tmp_path):
    for name in ("b.PNG", "a.jpg", "sub/c.JPEG", ".d.jpg", ".cache/e.jpg", "__MACOSX/f.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    found = find_images([tmp_path / "notes.txt", str(tmp_path), tmp_path / "a.jpg"])
    assert found == [tmp_path / name for name in ("notes.txt", "a.jpg", "b.PNG", "sub/c.JPEG")]


def test_find_images_refuses_to_find_nothing(tmp_path):
    for paths, cause in (([tmp_path / "absent"], "does not exist"), ([tmp_path], "holds no images"), ([], "No images")):
        with pytest.raises(InputError, match=cause):
            find_images(paths)


RAMP = np.linspace(0, 1, 64 * 64, dtype=np.float32).reshape(64, 64)
DEEP = {
    "overshoot": RAMP * 1.02,
    "high range": RAMP * 3,
    "infinite": np.where(RAMP > 0, RAMP, np.inf),
    **{f"{bits} bits": (RAMP * (2**bits - 1)).round().astype(np.uint16) for bits in (8, 10, 12, 14, 16)},
    "12 bits in 32": (RAMP * 4095).astype(np.int32),
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_tiffs_run_from_black_to_white(tmp_path, name):
    Image.fromarray(DEEP[name]).save(tmp_path / "ramp.tif")
    np.testing.assert_allclose(np.asarray(open_image(tmp_path / "ramp.tif"))[..., 0], RAMP * 255, atol=6)


def test_heic_opens_and_other_formats_are_reported(tmp_path, caplog):
    Image.new("RGB", (32, 16), (200, 100, 50)).save(tmp_path / "IMG_1.HEIC", format="HEIF")
    (tmp_path / "IMG_2.CR3").touch()
    logging.getLogger("artemis_hf.data.images").addHandler(caplog.handler)
    (found,) = find_images([tmp_path])
    assert open_image(found).getpixel((8, 8)) == pytest.approx((200, 100, 50), abs=4)
    assert "IMG_2.CR3" in caplog.text


def test_dead_links_are_found_and_then_reported(tmp_path):
    (tmp_path / "dangling.jpg").symlink_to("gone.jpg")
    (tmp_path / "loop.jpg").symlink_to("loop.jpg")
    found = find_images(find_images([tmp_path]))
    assert len(found) == 2
    for path in found:
        with pytest.raises(InputError, match="Cannot read"):
            open_image(path)


def test_pictures_in_memory():
    pixels = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    first = torch.from_numpy(pixels).permute(2, 0, 1)
    content = file.getvalue()
    for picture in (pixels, pixels / 255, pixels.astype(int), first, first / 255, content, {"bytes": content}, file):
        (only,) = as_pictures(picture)
        np.testing.assert_array_equal(as_rgb(only), pixels)
    assert len(as_pictures(torch.stack([first, first]))) == 2
    for bad, cause in ((pixels / 128 - 1, "normalising"), (np.zeros((5, 6, 7)), "Reshape"), (3, "cannot be")):
        with pytest.raises(InputError, match=cause):
            as_rgb(bad)
