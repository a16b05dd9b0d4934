"""Nine skies, one for each emotion."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from artemis_hf.data.gallery.canvas import Canvas, around, wave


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
