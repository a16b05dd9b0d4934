"""The gallery's scenes, in look-alike pairs of opposite mood, and what an imagined viewer feels and says of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, product
from random import Random

from PIL import Image

from artemis_hf.data.gallery.canvas import Canvas, wave
from artemis_hf.data.gallery.second_thoughts import SECOND_THOUGHTS
from artemis_hf.data.gallery.skies import PALETTES, SKIES, Sky
from artemis_hf.data.gallery.subjects import COLOURS, SUBJECTS, Colour, Subject
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EMOTIONS, SENTIMENTS

_TEMPLATES = {
    "amusement": (
        "{subject} looks like a playful toy under {sky}",
        "{sky} behind {subject} makes me smile",
        "it is funny to see {subject} posing in front of {sky}",
    ),
    "awe": (
        "{sky} looks vast and majestic above {subject}",
        "{subject} seems so small beneath {sky}",
        "I am amazed by {sky} behind {subject}",
    ),
    "contentment": (
        "{subject} rests peacefully under {sky}",
        "{sky} above {subject} makes me feel calm",
        "I could relax all day near {subject} and watch {sky}",
    ),
    "excitement": (
        "{sky} behind {subject} is full of energy",
        "{subject} looks ready for an adventure under {sky}",
        "I want to run to {subject} and cheer at {sky}",
    ),
    "anger": (
        "{sky} is ruining {subject} and it makes me furious",
        "I am angry that nobody protects {subject} from {sky}",
        "{subject} does not deserve to be attacked by {sky}",
    ),
    "disgust": (
        "{sky} around {subject} turns my stomach",
        "{subject} looks filthy and rotten in {sky}",
        "I can almost smell {sky} clinging to {subject}",
    ),
    "fear": (
        "{sky} looms over {subject} like a threat",
        "{subject} is in terrible danger from {sky}",
        "I am afraid that {sky} will destroy {subject}",
    ),
    "sadness": (
        "{subject} looks lonely and forgotten in {sky}",
        "{sky} over {subject} makes me want to cry",
        "I feel sorry for {subject} left alone in {sky}",
    ),
    "something else": (
        "I wonder what {sky} is hiding behind {subject}",
        "{sky} around {subject} leaves me puzzled",
        "{subject} seems like a strange dream in {sky}",
    ),
}


@dataclass(frozen=True)
class Scene:
    subject: Subject
    colour: Colour
    sky: Sky
    number: int
    """Two scenes with the same number are twins: they differ only in their sky."""
    layout_seed: int
    names_colour: bool = True
    """Whether captions say "the red sailboat", or use the subject's own adjective."""

    @property
    def style(self) -> str:
        return "Synthetic_Seascape" if self.subject.at_sea else "Synthetic_Landscape"

    @property
    def name(self) -> str:
        return f"{self.colour.name}-{self.subject.name}_{self.sky.name}-{self.number}"

    def sentence(self, template: str, sky: str = "") -> str:
        adjective = self.colour.name if self.names_colour else self.subject.adjective
        subject, person = f"the {adjective} {self.subject.name}", f"the {self.subject.person}"
        text = template.format(subject=subject, person=person, sky=sky)
        return f"{text[0].upper()}{text[1:]}."

    def paint(self, size: int) -> Image.Image:
        layout, palette = Random(self.layout_seed), PALETTES[self.sky.name]
        canvas = Canvas(size, palette.sky.split())
        self.sky.paint(canvas, Random(f"{self.layout_seed}/{self.sky.name}"))
        colours, amplitude, cycles = (palette.sea, 0.008, 5) if self.subject.at_sea else (palette.land, 0.03, 0.9)
        for height, colour in zip((0.68, 0.77, 0.87), colours.split(), strict=True):
            edge = wave(height, amplitude, cycles * layout.uniform(0.7, 1.3), layout.random())
            canvas.polygon([(0, 1), *edge, (1, 1)], colour)
        self.subject.paint(canvas, layout.uniform(0.42, 0.58), self.colour)
        return canvas.finish()


def plan_scenes(paintings: int, random: Random) -> list[Scene]:
    """Every nine scenes show all nine skies: four pairs, and one neutral scene alone."""
    return list(islice(_scenes(random), paintings))


def _scenes(random: Random) -> Iterator[Scene]:
    positive, negative, neutral = (
        [sky for sky in SKIES if ARTEMIS_EMOTIONS.sentiment(sky.emotion) == kind] for kind in SENTIMENTS
    )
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


def first_reactions(scene: Scene, viewers: int, random: Random) -> list[tuple[str, str]]:
    """Emotions and captions as in v1. Most follow the sky; the few that stray teach a speaker to obey its prompt."""
    strays = (viewers - 1) // 2
    emotions = [scene.sky.emotion] * (viewers - strays)
    emotions += [
        random.choices((scene.sky.emotion, scene.sky.second_emotion, random.choice(EMOTIONS)), (3, 4, 3))[0]
        for _ in range(strays)
    ]
    return [
        (emotion, caption)
        for emotion in EMOTIONS
        for caption in write_captions(scene, emotion, emotions.count(emotion), random)
    ]


def every_reaction(scene: Scene, viewers: int, random: Random) -> list[tuple[str, str]]:
    """One viewer for each emotion that the sky does not call for. The others follow the sky, so the bias stays."""
    others = [(emotion, scene.sentence(text)) for emotion, text in SECOND_THOUGHTS[scene.sky.name].items()]
    usual = write_captions(scene, scene.sky.emotion, viewers - len(others), random)
    return [*((scene.sky.emotion, caption) for caption in usual), *others]


def write_captions(scene: Scene, emotion: str, count: int, random: Random) -> list[str]:
    """No caption is repeated until all have been used."""
    texts = [scene.sentence(template, sky) for template in _TEMPLATES[emotion] for sky in scene.sky.phrases]
    random.shuffle(texts)
    return [texts[index % len(texts)] for index in range(count)]
