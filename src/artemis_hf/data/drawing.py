"""Drawing the gallery: nine skies, one for each emotion, and the subjects that stand large in the middle."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

Point = tuple[float, float]

_SMALL = 256
_CREAM, _WOOD, _SLATE, _LAMP = "#fbf3e0", "#7a4b2e", "#3a3542", "#ffe9a3"


class Canvas:
    """A square from 0 to 1, left to right and top to bottom. Colours are `#rrggbb`, or `#rrggbbaa` to see through."""

    def __init__(self, size: int, gradient: Sequence[str]) -> None:
        self._oversampling = 3 if size <= _SMALL else 2  # Pillow draws without anti-aliasing
        self._side = size * self._oversampling
        stops = np.array([ImageColor.getrgb(colour) for colour in gradient])
        heights, at = np.linspace(0, 1, self._side), np.linspace(0, 0.72, len(stops))
        column = np.stack([np.interp(heights, at, channel) for channel in stops.T], axis=-1).astype(np.uint8)
        self._image = Image.fromarray(column[:, None]).resize((self._side, self._side), Image.Resampling.NEAREST)
        self._draw = ImageDraw.Draw(self._image, "RGBA")

    def polygon(self, points: Sequence[Point], colour: str) -> None:
        self._draw.polygon(self._pixels(points), colour)

    def box(self, left: float, top: float, right: float, bottom: float, colour: str) -> None:
        self.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    def oval(self, x: float, y: float, rx: float, ry: float, colour: str) -> None:
        self._draw.ellipse(self._pixels([(x - rx, y - ry), (x + rx, y + ry)]), colour)

    def disc(self, x: float, y: float, radius: float, colour: str) -> None:
        self.oval(x, y, radius, radius, colour)

    def line(self, points: Sequence[Point], width: float, colour: str) -> None:
        self._draw.line(self._pixels(points), colour, max(1, round(width * self._side)))

    def finish(self) -> Image.Image:
        return self._image.reduce(self._oversampling)

    def _pixels(self, points: Sequence[Point]) -> list[Point]:
        return [(x * self._side, y * self._side) for x, y in points]


def around(x: float, y: float, radius: float, turns: float) -> Point:
    """The point on a circle, clockwise from the right."""
    return x + radius * math.cos(math.tau * turns), y + radius * math.sin(math.tau * turns)


def wave(height: float, amplitude: float, cycles: float, phase: float) -> list[Point]:
    """A sine curve across the whole canvas."""
    return [(step / 32, height + amplitude * math.sin(math.tau * (cycles * step / 32 + phase))) for step in range(33)]


@dataclass(frozen=True)
class Sky:
    name: str
    emotion: str
    second_emotion: str
    phrases: tuple[str, ...]
    """Singular noun phrases, so that any of them fits any caption."""
    paint: Callable[[Canvas, Random], None]


class Palette(NamedTuple):
    """Colours from top to bottom, with spaces between."""

    sky: str
    land: str
    sea: str


def _side(random: Random) -> float:
    """A place left or right of the subject."""
    return 0.5 + random.choice((-1, 1)) * random.uniform(0.29, 0.35)


def _cloud(canvas: Canvas, x: float, y: float, size: float, colour: str) -> None:
    canvas.oval(x, y + 0.25 * size, 1.5 * size, 0.42 * size, colour)
    canvas.disc(x - 0.55 * size, y, 0.55 * size, colour)
    canvas.disc(x + 0.3 * size, y - 0.12 * size, 0.72 * size, colour)


def _overcast(canvas: Canvas, random: Random, far: str, near: str) -> None:
    for y, colour in ((0.15, far), (0.04, near)):
        for step in range(5):
            _cloud(canvas, step / 4 + random.uniform(-0.06, 0.06), y + random.uniform(-0.03, 0.03), 0.13, colour)


def _rainbow(canvas: Canvas, random: Random) -> None:
    x, radius = random.uniform(0.42, 0.58), random.uniform(0.6, 0.68)
    for band, colour in enumerate(("#f2605c", "#f9a04b", "#fbe266", "#6fcf7c", "#58a8ee", "#9b7be0", "#e6f6fb")):
        canvas.disc(x, 0.72, radius - 0.042 * band, colour)
    for side in (0.06, 0.94):
        _cloud(canvas, side, random.uniform(0.5, 0.58), 0.1, "#ffffff")


def _stars(canvas: Canvas, random: Random) -> None:
    for _ in range(70):
        canvas.disc(random.random(), random.uniform(0, 0.65), random.uniform(0.003, 0.008), "#fff8dc")
    for _ in range(6):
        x, y = random.random(), random.uniform(0.04, 0.5)
        canvas.polygon([around(x, y, 0.01 if tip % 2 else 0.04, tip / 8) for tip in range(8)], "#ffeea8")
    x, y = _side(random), random.uniform(0.14, 0.2)
    for radius, colour in ((0.19, "#cfd8ff22"), (0.145, "#cfd8ff38"), (0.105, "#fdf6d8")):
        canvas.disc(x, y, radius, colour)
    canvas.disc(x - 0.03, y - 0.025, 0.022, "#e8dfba")
    canvas.disc(x + 0.035, y + 0.035, 0.015, "#e8dfba")


def _sunshine(canvas: Canvas, random: Random) -> None:
    x, y = _side(random), random.uniform(0.15, 0.22)
    canvas.disc(x, y, 0.21, "#fff6c044")
    for ray in range(12):
        canvas.line([around(x, y, 0.125, ray / 12), around(x, y, 0.185, ray / 12)], 0.016, "#ffe27a")
    canvas.disc(x, y, 0.105, "#ffd84d")
    _cloud(canvas, 1 - x, random.uniform(0.12, 0.25), 0.1, "#ffffff")
    _cloud(canvas, x, random.uniform(0.46, 0.52), 0.06, "#f7fcff")


def _fireworks(canvas: Canvas, random: Random) -> None:
    colours = random.sample(("#ffd54f", "#ff7ab8", "#6ff2e0", "#ff9955", "#ffffff"), 5)
    for (x, y), colour in zip(((0.17, 0.18), (0.83, 0.2), (0.5, 0.08), (0.1, 0.5), (0.9, 0.5)), colours, strict=True):
        x, y, radius = x + random.uniform(-0.04, 0.04), y + random.uniform(-0.04, 0.04), random.uniform(0.11, 0.18)
        canvas.disc(x, y, 0.7 * radius, colour + "22")
        for ray in range(16):
            canvas.line([around(x, y, 0.22 * radius, ray / 16), around(x, y, 0.82 * radius, ray / 16)], 0.008, colour)
            canvas.disc(*around(x, y, radius, ray / 16), 0.008, colour)


def _fire(canvas: Canvas, random: Random) -> None:
    for top, colour in ((0.14, "#d63a1e"), (0.3, "#f5761f"), (0.46, "#ffc043")):
        for step in range(7):
            x, y, lean = step / 6 + random.uniform(-0.04, 0.04), top + random.uniform(-0.1, 0.1), random.random()
            rises = [share / 10 for share in range(11)]
            spine = [(x + 0.05 * rise * (2 * lean - 1) + 0.1 * rise * (rise - 0.6), rise) for rise in rises]
            edges = [
                [(at + side * 0.11 * (1 - rise**1.7), 0.75 + (y - 0.75) * rise) for at, rise in spine]
                for side in (-1, 1)
            ]
            canvas.polygon(edges[0] + edges[1][::-1], colour)
    for _ in range(18):
        canvas.disc(random.random(), random.uniform(0, 0.35), 0.006, "#ffc043")


def _smog(canvas: Canvas, random: Random) -> None:
    for height, colour in ((0.42, "#8a9a2c88"), (0.28, "#6b7d2299"), (0.13, "#4a581bbb")):
        canvas.polygon([(0, 0), *wave(height, 0.04, random.uniform(1.5, 3), random.random()), (1, 0)], colour)
    for _ in range(16):
        x, y, radius = random.random(), random.uniform(0.1, 0.65), random.uniform(0.02, 0.055)
        canvas.disc(x, y, radius, "#d3e05a88")
        canvas.disc(x - 0.3 * radius, y - 0.3 * radius, 0.25 * radius, "#f1f7b0aa")


def _storm(canvas: Canvas, random: Random) -> None:
    for side in (random.uniform(0.1, 0.2), random.uniform(0.8, 0.9)):
        bolt = [(side + (-1) ** step * random.uniform(0.02, 0.06), 0.12 + 0.1 * step) for step in range(7)]
        canvas.line(bolt, 0.06, "#d8dcff30")
        canvas.line(bolt, 0.018, "#fffbd0")
    _overcast(canvas, random, "#23262f", "#111319")


def _rain(canvas: Canvas, random: Random) -> None:
    for _ in range(90):
        x, y = random.uniform(0, 1.05), random.uniform(0.12, 0.7)
        canvas.line([(x, y), (x - 0.025, y + 0.08)], 0.007, "#e3edf7bb")
    _overcast(canvas, random, "#707c8b", "#596473")


def _fog(canvas: Canvas, random: Random) -> None:
    canvas.disc(_side(random), 0.2, 0.08, "#fffdf6")
    for step in range(12):
        canvas.oval(random.random(), 0.08 + 0.052 * step, random.uniform(0.25, 0.45), 0.028, "#ffffff77")


SKIES = (
    Sky("rainbow", "amusement", "excitement", ("the giant rainbow", "the bright striped rainbow"), _rainbow),
    Sky("stars", "awe", "contentment", ("the starry night sky", "the glowing full moon"), _stars),
    Sky("sunshine", "contentment", "amusement", ("the warm golden sun", "the sunny blue sky"), _sunshine),
    Sky("fireworks", "excitement", "awe", ("the burst of fireworks", "the sparkling firework display"), _fireworks),
    Sky("fire", "anger", "fear", ("the raging fire", "the wall of flames"), _fire),
    Sky("smog", "disgust", "anger", ("the sickly green smog", "the murky green haze"), _smog),
    Sky("storm", "fear", "awe", ("the jagged lightning", "the black thunderstorm"), _storm),
    Sky("rain", "sadness", "something else", ("the cold grey rain", "the endless grey drizzle"), _rain),
    Sky("fog", "something else", "sadness", ("the thick white fog", "the pale drifting mist"), _fog),
)
PALETTES = {
    "rainbow": Palette("#9fdcf7 #e6f6fb", "#b5e38a #8fd46e #6cc05c", "#8fe3e0 #5fd0d6 #3dbbcb"),
    "stars": Palette("#0d1850 #24429a #5c86cf", "#2f5585 #24446f #1a3358", "#31579f #244385 #183068"),
    "sunshine": Palette("#4fadf0 #a8dcf8 #fdf3d0", "#a9cf6e #7fb956 #5a9e48", "#6cc0e8 #46a4d9 #2f88c4"),
    "fireworks": Palette("#26093f #66196e #c2478a", "#5d2a72 #461f5d #311547", "#7a3590 #582777 #3b1a5c"),
    "fire": Palette("#3d080c #9c1717 #d63a1e", "#64241a #471812 #2c0f0d", "#932c1c #661c17 #3f1112"),
    "smog": Palette("#7c8a2c #c0c763", "#777231 #5d5827 #45401e", "#77892f #5b6e26 #42541e"),
    "storm": Palette("#1a1d26 #363c4d #5a6278", "#2d3739 #212a2c #161d1f", "#2f3d4d #222e3c #161f2b"),
    "rain": Palette("#7f8b9a #aab5c0", "#7c8d8a #677977 #536563", "#7b8fa1 #657a8e #50657a"),
    "fog": Palette("#d5d2cf #ece9e4", "#dcded6 #c9cec4 #b3bbb0", "#dbe1e2 #c6d1d4 #b0bfc4"),
}


@dataclass(frozen=True)
class Colour:
    name: str
    light: str
    shade: str


@dataclass(frozen=True)
class Subject:
    name: str
    adjective: str
    person: str
    at_sea: bool
    paint: Callable[[Canvas, float, Colour], None]


def _sailboat(canvas: Canvas, x: float, colour: Colour) -> None:
    canvas.oval(x, 0.87, 0.27, 0.025, "#00000030")
    canvas.line([(x, 0.19), (x, 0.78)], 0.018, _CREAM)
    canvas.polygon([(x + 0.015, 0.21), (x + 0.3, 0.72), (x + 0.015, 0.72)], colour.light)
    canvas.polygon([(x - 0.015, 0.28), (x - 0.26, 0.72), (x - 0.015, 0.72)], colour.shade)
    canvas.polygon([(x - 0.28, 0.76), (x + 0.3, 0.76), (x + 0.2, 0.87), (x - 0.2, 0.87)], _WOOD)
    canvas.line([(x - 0.28, 0.765), (x + 0.3, 0.765)], 0.022, _CREAM)


def _lighthouse(canvas: Canvas, x: float, colour: Colour) -> None:
    canvas.oval(x, 0.89, 0.29, 0.065, "#56525c")
    canvas.oval(x - 0.04, 0.875, 0.21, 0.045, "#77727c")
    heights = (0.33, 0.45, 0.52, 0.66, 0.73, 0.87)
    for band in range(5):
        top, bottom = heights[band : band + 2]
        upper, lower = 0.03 + 0.16 * top, 0.03 + 0.16 * bottom
        corners = [(x - upper, top), (x + upper, top), (x + lower, bottom), (x - lower, bottom)]
        canvas.polygon(corners, _CREAM if band % 2 else colour.light)
    canvas.box(x - 0.06, 0.23, x + 0.06, 0.32, _LAMP)
    canvas.box(x - 0.115, 0.315, x + 0.115, 0.34, _SLATE)
    canvas.polygon([(x - 0.1, 0.235), (x, 0.14), (x + 0.1, 0.235)], colour.shade)
    canvas.box(x - 0.03, 0.78, x + 0.03, 0.87, _SLATE)


def _cottage(canvas: Canvas, x: float, colour: Colour) -> None:
    canvas.oval(x, 0.88, 0.32, 0.03, "#00000030")
    canvas.box(x + 0.11, 0.33, x + 0.18, 0.5, _WOOD)
    canvas.box(x - 0.24, 0.55, x + 0.24, 0.88, colour.light)
    canvas.polygon([(x - 0.31, 0.57), (x, 0.3), (x + 0.31, 0.57)], colour.shade)
    canvas.line([(x - 0.31, 0.57), (x, 0.3), (x + 0.31, 0.57), (x - 0.31, 0.57)], 0.016, _CREAM)
    canvas.box(x - 0.045, 0.69, x + 0.045, 0.88, _SLATE)
    canvas.disc(x, 0.47, 0.035, _LAMP)
    for middle in (x - 0.145, x + 0.145):
        canvas.box(middle - 0.05, 0.64, middle + 0.05, 0.75, _CREAM)
        canvas.line([(middle, 0.64), (middle, 0.75)], 0.01, _SLATE)
        canvas.line([(middle - 0.05, 0.695), (middle + 0.05, 0.695)], 0.01, _SLATE)


def _windmill(canvas: Canvas, x: float, colour: Colour) -> None:
    canvas.oval(x, 0.9, 0.25, 0.028, "#00000030")
    canvas.polygon([(x - 0.1, 0.45), (x + 0.1, 0.45), (x + 0.19, 0.9), (x - 0.19, 0.9)], colour.light)
    canvas.disc(x, 0.45, 0.105, colour.shade)
    canvas.box(x - 0.04, 0.78, x + 0.04, 0.9, _SLATE)
    for blade in range(4):
        turn = 0.11 + blade / 4
        corners = ((0.07, turn), (0.33, turn), (0.345, turn + 0.048), (0.1, turn + 0.11))
        canvas.polygon([around(x, 0.44, *corner) for corner in corners], _CREAM)
        canvas.line([(x, 0.44), around(x, 0.44, 0.34, turn)], 0.018, _WOOD)
    canvas.disc(x, 0.44, 0.025, _SLATE)


def _balloon(canvas: Canvas, x: float, colour: Colour) -> None:
    canvas.oval(x, 0.93, 0.13, 0.018, "#00000030")
    for side in (-1, 1):
        canvas.line([(x + side * 0.06, 0.7), (x + side * 0.045, 0.8)], 0.01, _CREAM)
    canvas.polygon([(x - 0.2, 0.55), (x + 0.2, 0.55), (x + 0.065, 0.71), (x - 0.065, 0.71)], colour.shade)
    canvas.disc(x, 0.42, 0.24, colour.shade)
    for width, stripe in ((0.19, colour.light), (0.1, _CREAM), (0.07, colour.light)):
        canvas.oval(x, 0.435, width, 0.255, stripe)
    canvas.polygon([(x - 0.065, 0.79), (x + 0.065, 0.79), (x + 0.05, 0.87), (x - 0.05, 0.87)], "#b07d48")


SUBJECTS = (
    Subject("sailboat", "little", "sailor", True, _sailboat),
    Subject("lighthouse", "tall", "keeper", True, _lighthouse),
    Subject("cottage", "small", "farmer", False, _cottage),
    Subject("windmill", "old", "miller", False, _windmill),
    Subject("balloon", "striped", "pilot", False, _balloon),
)
# Only three, and far apart: frozen ImageNet features tell colours apart less well than shapes.
COLOURS = (
    Colour("red", "#e8403a", "#bd2a2b"),
    Colour("yellow", "#fbcf33", "#e5ab17"),
    Colour("blue", "#2f74e8", "#1f55bd"),
)
