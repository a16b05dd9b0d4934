"""What stands in the middle of a picture. Each is drawn large, around `x`, in one main colour."""

from collections.abc import Callable
from dataclasses import dataclass

from artemis_hf.data.gallery.canvas import Canvas, around

_CREAM, _WOOD, _SLATE, _LAMP = "#fbf3e0", "#7a4b2e", "#3a3542", "#ffe9a3"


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
