import hashlib

import pytest
from PIL import Image

from artemis_hf.data.image_store import store_images


def stored_copy(source):
    stored, broken = store_images([source], source.parent / "out")
    assert not broken
    path = source.parent / "out" / stored[source].file_name
    assert hashlib.sha256(path.read_bytes()).hexdigest() == stored[source].sha256
    return path


def test_plain_jpeg_is_copied_byte_for_byte(tmp_path):
    Image.new("RGB", (600, 40), "teal").save(tmp_path / "a.jpg", quality=60)
    assert stored_copy(tmp_path / "a.jpg").read_bytes() == (tmp_path / "a.jpg").read_bytes()


def test_others_become_small_upright_rgb_jpegs(tmp_path):
    turned = Image.Exif()
    turned[274] = 8
    cases = {
        "large.jpg": (Image.new("RGB", (3000, 1500)), {}, (600, 300)),
        "thin.jpg": (Image.new("RGB", (5000, 1)), {}, (600, 1)),
        "grey.jpg": (Image.new("L", (30, 20)), {}, (30, 20)),
        "other.png": (Image.new("RGB", (30, 20)), {}, (30, 20)),
        "turned.jpg": (Image.new("RGB", (30, 20)), {"exif": turned}, (20, 30)),
    }
    for name, (image, options, size) in cases.items():
        image.save(tmp_path / name, **options)
        with Image.open(stored_copy(tmp_path / name)) as copy:
            assert (copy.format, copy.mode, copy.size, dict(copy.getexif())) == ("JPEG", "RGB", size, {}), name


def test_copies_are_stored_once_and_a_cut_jpeg_not_at_all(tmp_path):
    Image.radial_gradient("L").convert("RGB").save(tmp_path / "a.jpg")
    content = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "b.jpg").write_bytes(content)
    (tmp_path / "cut.jpg").write_bytes(content[:-500])
    stored, broken = store_images(sorted(tmp_path.iterdir()), tmp_path / "out")
    assert [path.name for path in stored] == ["a.jpg", "b.jpg"]
    assert "cut short" in broken[tmp_path / "cut.jpg"]
    assert [path.read_bytes() for path in (tmp_path / "out").rglob("*.*")] == [content]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"keep_rgb": True}])
def test_a_small_jpeg_loses_its_tags_and_keeps_its_pixels(tmp_path, options):
    picture, exif = Image.effect_noise((60, 40), 80).convert("RGB"), Image.Exif()
    exif[0x013B], exif[0x8825] = "Jane", {1: "N", 2: (12.0, 34.0, 56.0)}
    picture.save(tmp_path / "bare.jpg", **options)
    picture.save(tmp_path / "a.jpg", exif=exif, comment="Jane", xmp=b"Jane\xff\xd9", icc_profile=b"Jane", **options)
    with (tmp_path / "a.jpg").open("ab") as file:
        file.write(b"Jane's clip")
    assert stored_copy(tmp_path / "a.jpg").read_bytes() == (tmp_path / "bare.jpg").read_bytes()
