"""Plan the gallery's scenes, in look-alike pairs of opposite mood, and paint them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, product
from random import Random

from PIL import Image

from artemis_hf.data.gallery.canvas import Canvas, wave
from artemis_hf.data.gallery.skies import SKIES, Sky
from artemis_hf.data.gallery.subjects import COLOURS, SUBJECTS, Colour, Subject
from artemis_hf.emotions import SENTIMENTS, sentiment_of


@dataclass(frozen=True)
class Scene:
    subject: Subject
    colour: Colour
    sky: Sky
    number: int
    """Two scenes with the same number are twins: they differ only in their sky."""
    layout_seed: int

    @property
    def style(self) -> str:
        return "Synthetic_Seascape" if self.subject.at_sea else "Synthetic_Landscape"

    @property
    def name(self) -> str:
        return f"{self.colour.name}-{self.subject.name}_{self.sky.name}-{self.number}"

    def paint(self, size: int) -> Image.Image:
        layout = Random(self.layout_seed)
        canvas = Canvas(size, self.sky.gradient)
        self.sky.paint(canvas, Random(f"{self.layout_seed}/{self.sky.name}"))
        colours, amplitude, cycles = (self.sky.sea, 0.008, 5) if self.subject.at_sea else (self.sky.land, 0.03, 0.9)
        for height, colour in zip((0.68, 0.77, 0.87), colours, strict=True):
            edge = wave(height, amplitude, cycles * layout.uniform(0.7, 1.3), layout.random())
            canvas.polygon([(0, 1), *edge, (1, 1)], colour)
        self.subject.paint(canvas, layout.uniform(0.42, 0.58), self.colour)
        return canvas.finish()


def plan_scenes(paintings: int, random: Random) -> list[Scene]:
    """Every nine scenes show all nine skies: four pairs, and one neutral scene alone."""
    return list(islice(_scenes(random), paintings))


def _scenes(random: Random) -> Iterator[Scene]:
    positive, negative, neutral = ([sky for sky in SKIES if sentiment_of(sky.emotion) == kind] for kind in SENTIMENTS)
    numbers, motifs = count(1), _motifs(random)
    while True:
        random.shuffle(negative)
        for skies in (*zip(positive, negative, strict=True), neutral):
            (subject, colour), number, layout_seed = next(motifs), next(numbers), random.getrandbits(32)
            yield from (Scene(subject, colour, sky, number, layout_seed) for sky in skies)


def _motifs(random: Random) -> Iterator[tuple[Subject, Colour]]:
    """Dealt like cards, so that every subject comes in every colour equally often."""
    deck = list(product(SUBJECTS, COLOURS))
    while True:
        yield from random.sample(deck, len(deck))
