"""Seeded copies of a picture: a detail of it, or the whole in the manner of modern art."""

import math
from collections.abc import Callable
from random import Random

import numpy as np
from drawing import BLACK, PAINTS, WHITE
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps


def restyle(picture: Image.Image, kind: str, seed: str) -> Image.Image:
    """A copy of one of the `KINDS`. It depends on the picture's proportions, but not on its size."""
    return KINDS[kind](ImageOps.contain(picture.convert("RGB"), (640, 640)), Random(seed))


def _detail(picture: Image.Image, random: Random) -> Image.Image:
    side = min(picture.size) * random.uniform(0.48, 0.65)
    left = (picture.width - side) * random.uniform(0.3, 0.7)
    top = (picture.height - side) * random.uniform(0.05, 0.3 if picture.height > picture.width else 0.9)
    return picture.crop((round(left), round(top), round(left + side), round(top + side)))


def _pop(picture: Image.Image, random: Random) -> Image.Image:
    """A screen print in four flat inks."""
    tones = np.asarray(ImageOps.equalize(picture.convert("L").filter(ImageFilter.MedianFilter(5)))) // 64
    inks = [BLACK, *sorted(random.sample([*PAINTS[:4], *PAINTS[6:14], WHITE], 3), key=sum)]
    return Image.fromarray(np.array(inks, np.uint8)[tones])


def _vivid(picture: Image.Image, random: Random) -> Image.Image:
    """Broad strokes in strong colours, whose hues are turned."""
    bright = ImageOps.autocontrast(picture, 2).point(lambda level: round(255 * (level / 255) ** 0.7))
    hue, saturation, value = ImageEnhance.Color(bright).enhance(2.4).convert("HSV").split()
    turn = random.choice((0, 0, 0, 20, 130, 235))
    colours = Image.merge("HSV", (hue.point(lambda level: (level + turn) % 256), saturation, value)).convert("RGB")
    return _dab(colours, random, count=16000, length=random.randint(3, 9), width=random.randint(3, 5), spread=10)


def _dots(picture: Image.Image, random: Random) -> Image.Image:
    """Pointillism."""
    colours = ImageEnhance.Color(ImageEnhance.Brightness(picture).enhance(1.25)).enhance(1.6)
    return _dab(colours, random, count=30000, length=2, width=4, spread=24)


def _facets(picture: Image.Image, random: Random) -> Image.Image:
    """Cubism: shaded triangles, each of which shows the picture from a shifted place."""
    smooth = ImageEnhance.Color(picture.filter(ImageFilter.MedianFilter(7))).enhance(random.choice((0.5, 1, 2.2)))
    copy, shift = smooth.copy(), random.choice((10, 25, 60))
    for _ in range(110):
        x, y = random.uniform(0, picture.width), random.uniform(0, picture.height)
        corners = [(x + random.uniform(-130, 130), y + random.uniform(-130, 130)) for _ in range(3)]
        mask = Image.new("L", picture.size)
        ImageDraw.Draw(mask).polygon(corners, 255)
        moved = smooth.rotate(random.gauss(0, shift / 5), center=(x, y), translate=(random.gauss(0, shift), 0))
        copy.paste(ImageEnhance.Brightness(moved).enhance(random.uniform(0.8, 1.6)), mask=mask)
        ImageDraw.Draw(copy).line(corners[:2], BLACK, 2)
    return copy


def _dab(colours: Image.Image, random: Random, count: int, length: int, width: int, spread: int) -> Image.Image:
    copy, pixels = colours.copy(), np.asarray(colours)
    pen = ImageDraw.Draw(copy)
    for _ in range(count):
        x, y = random.randrange(colours.width), random.randrange(colours.height)
        angle = math.sin(x / 70) + math.cos(y / 90)
        across, down = length * math.cos(angle), length * math.sin(angle)
        paint = tuple(min(255, max(0, round(random.gauss(level, spread)))) for level in pixels[y, x].tolist())
        pen.line((x - across, y - down, x + across, y + down), paint, width)
    return copy


KINDS: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "detail": _detail,
    "pop": _pop,
    "vivid": _vivid,
    "dots": _dots,
    "facets": _facets,
}
