"""Abstract pictures, each drawn from a seed. Open collections hold almost no abstract art."""

import colorsys
import math
from collections.abc import Callable
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 512
Colour = tuple[int, int, int]
BLACK, WHITE, CREAM = (22, 20, 22), (243, 241, 236), (228, 216, 188)
PAINTS = [
    (200, 30, 30), (125, 22, 30), (236, 120, 24), (244, 206, 40), (196, 150, 60), (110, 70, 40), (40, 140, 70),
    (30, 75, 50), (40, 160, 170), (30, 70, 180), (22, 32, 84), (150, 190, 226), (110, 55, 140), (236, 140, 170),
    (130, 130, 132), BLACK, BLACK, WHITE, CREAM,
]  # fmt: skip


def draw(kind: str, seed: str) -> Image.Image:
    """An abstract picture of one of the `KINDS`."""
    random = Random(seed)
    paints = [_shade(paint, random, 0.06) for paint in random.sample(PAINTS, random.choice((2, 2, 3, 3, 4, 6)))]
    ground = random.choice([WHITE, CREAM, *random.sample(PAINTS, 2)])
    return _weather(KINDS[kind](Image.new("RGB", (SIDE, SIDE), ground), paints, random), random)


def _fields(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    pen, margin = ImageDraw.Draw(canvas), random.randint(0, 45)
    edges = [margin, *random.choice(([], [170], [250], [340], [150, 300], [220, 330])), SIDE - margin]
    for top, bottom, paint in zip(edges, edges[1:], paints * 2, strict=False):
        pen.rectangle((margin, top + 8, SIDE - margin, bottom - 8), paint)
    return canvas.filter(ImageFilter.GaussianBlur(random.randint(1, 9)))


def _stripes(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    pen, step = ImageDraw.Draw(canvas), random.choice((14, 28, 45, 70, 130))
    pattern = random.choice(("straight", "straight", "straight", "rings", "squares"))
    for number, at in enumerate(range(random.choice((0, 40)), SIDE, step)):
        paint = paints[number % len(paints)]
        if pattern == "straight":
            pen.rectangle((at, 0, at + step * random.choice((0.2, 0.6, 1)), SIDE), paint)
        elif at < SIDE / 2:
            (pen.ellipse if pattern == "rings" else pen.rectangle)((at, at, SIDE - at, SIDE - at), paint)
    return canvas.rotate(random.choice((0, 90)))


def _grid(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    pen, step, pattern = ImageDraw.Draw(canvas), random.choice((32, 64, 102, 128)), random.randrange(3)
    for left in range(0, SIDE, step):
        for top in range(0, SIDE, step):
            if pattern == 0:
                pen.ellipse(
                    (left + step / 5, top + step / 5, left + step * 0.8, top + step * 0.8), random.choice(paints)
                )
            elif pattern == 1:
                pen.rectangle((left, top, left + step, top + step), random.choice([*paints, None]), BLACK, step // 24)
            else:
                pen.rectangle((left, top, left + step, top + step), None, paints[0])
    return canvas


def _shapes(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    pen, count = ImageDraw.Draw(canvas), random.choice((1, 1, 2, 3, 8, 20, 45))
    outline = random.choice((None, BLACK))
    for _ in range(count):
        centre = _point(random, 170 if count < 3 else 30)
        radius, sides = random.uniform(50, 170) / count**0.2, random.choice((3, 4, 4, 60))
        pen.regular_polygon((*centre, radius), sides, random.choice((0, 0, 30, 45)), random.choice(paints), outline, 4)
    return canvas


def _strokes(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    pen, count = ImageDraw.Draw(canvas, "RGBA"), random.choice((5, 14, 60, 260))
    for _ in range(count):
        path, width = _wander(random, random.randint(8, 45), 0.16), random.randint(8, 50)
        paint = random.choice(paints)
        for _ in range(width):  # the bristles of a brush
            across, down = random.uniform(0, width), random.uniform(0, width)
            bristle = [(x + across, y + down) for x, y in path[random.randint(0, 3) : -random.randint(1, 3)]]
            pen.line(bristle, (*_shade(paint, random, 0.1), 190), 3)
    return canvas


def _drips(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    pen = ImageDraw.Draw(canvas)
    for _ in range(random.choice((12, 60, 240))):
        paint, path = random.choice([*paints, BLACK]), _wander(random, random.randint(10, 70), 0.5)
        pen.line(path, paint, random.randint(1, 4), "curve")
        for x, y in path[::3]:
            pen.circle((random.gauss(x, 14), random.gauss(y, 14)), random.expovariate(0.4), paint)
    return canvas


def _washes(canvas: Image.Image, paints: list[Colour], random: Random) -> Image.Image:
    for paint in paints:
        stain = Image.fromarray((255 * (_clouds(random, 4) + _clouds(random, 30) / 6 > 0.3)).astype(np.uint8))
        canvas.paste(paint, mask=stain.filter(ImageFilter.GaussianBlur(random.choice((1, 4, 25)))))
    return canvas


def _weather(picture: Image.Image, random: Random) -> Image.Image:
    """Uneven paint and the grain of a canvas."""
    unevenness = sum(_clouds(random, cells) for cells in (5, 40, 256)) * random.uniform(0.5, 5)
    return Image.fromarray((np.asarray(picture) + np.expand_dims(unevenness, 2)).clip(0, 255).astype(np.uint8))


def _clouds(random: Random, cells: int) -> np.ndarray:
    noise = np.array([random.gauss() for _ in range(cells**2)], np.float32).reshape(cells, cells)
    return np.asarray(Image.fromarray(noise).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _wander(random: Random, steps: int, restlessness: float) -> list[tuple[float, float]]:
    path, heading = [_point(random, 0)], random.uniform(0, math.tau)
    for _ in range(steps):
        heading += random.gauss(0, restlessness)
        path.append((path[-1][0] + 8 * math.cos(heading), path[-1][1] + 8 * math.sin(heading)))
    return path


def _point(random: Random, margin: int) -> tuple[float, float]:
    return random.uniform(margin, SIDE - margin), random.uniform(margin, SIDE - margin)


def _shade(paint: Colour, random: Random, spread: float) -> Colour:
    hue, light, saturation = colorsys.rgb_to_hls(*(part / 255 for part in paint))
    light = min(1, max(0, light + random.uniform(-spread, spread)))
    red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue, light, saturation))
    return red, green, blue


KINDS: dict[str, Callable[[Image.Image, list[Colour], Random], Image.Image]] = {
    "fields": _fields,
    "stripes": _stripes,
    "grid": _grid,
    "shapes": _shapes,
    "strokes": _strokes,
    "drips": _drips,
    "washes": _washes,
}
