"""Drawing on a square whose coordinates run from 0 to 1, left to right and top to bottom."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

Point = tuple[float, float]

_SMALL = 256


class Canvas:
    """Colours are `#rrggbb`, or `#rrggbbaa` to let what is below show through."""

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
