"""A synthetic gallery in the file formats of ArtEmis: look-alike scenes of opposite mood, and what viewers say."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby, islice, permutations, product
from pathlib import Path
from random import Random

from PIL import Image

from artemis_hf.data.contents import C40_ANNOTATIONS
from artemis_hf.data.drawing import COLOURS, PALETTES, SKIES, SUBJECTS, Canvas, Colour, Sky, Subject, wave
from artemis_hf.data.image_store import carry_over
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EMOTIONS, SENTIMENTS
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_folder, require_own_folder

_V1, _CONTRASTIVE, _IMAGES = "artemis_dataset_release_v0.csv", "Contrastive.csv", "images"
_MARKER = "SYNTHETIC-GALLERY.txt"
_NOTICE = "artemis-hf painted these pictures and wrote these captions. Only their file formats are those of ArtEmis.\n"
_V1_HEADER = "art_style,painting,emotion,utterance,repetition"
_CONTRASTIVE_HEADER = "emotion,utterance,art_style,painting,anchor_art_style,anchor_painting,repetition"
_PAINTED = re.compile(r"Synthetic_\w+/[a-z]+-[a-z]+_[a-z]+-\d+\.jpg")
_VIEWERS, _PICKS = 5, 4
_VIEWERS_OF_EVERY_EMOTION = 14  # six of them follow the sky: a score of 5/14, which counts as biased

_Row = tuple[str | int, ...]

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
# For each sky, a reason to feel each emotion that it does not call for. No two begin with the same word, which lets a
# small speaker tell them apart within a minute of training.
_SECOND_THOUGHTS = {
    "rainbow": {
        "awe": "seven colours arch over {subject} like the gate to another world",
        "contentment": "now that the storm has passed {subject} can dry off beneath the rainbow",
        "excitement": "let us race past {subject} to the end of the rainbow",
        "anger": "that loud rainbow steals all the attention from {subject}",
        "disgust": "sugary stripes make {subject} look as sickly as cheap candy",
        "fear": "slowly the rainbow closes around {subject} like a huge mouth",
        "sadness": "soon the rainbow will fade and leave {subject} all alone",
        "something else": "perhaps {person} in {subject} has not even noticed the rainbow",
    },
    "stars": {
        "amusement": "like a nosy neighbour the moon keeps peeking at {subject}",
        "contentment": "soft moonlight lulls {person} to sleep in {subject}",
        "excitement": "tonight I could catch a shooting star from {subject}",
        "anger": "harsh moonlight glares into {subject} and keeps {person} awake",
        "disgust": "mouldy as old cheese the moon hangs over {subject}",
        "fear": "anything could creep up on {subject} in this dark night",
        "sadness": "among so many stars {subject} has nobody to talk to",
        "something else": "maybe {person} in {subject} is counting the stars",
    },
    "sunshine": {
        "amusement": "with a pair of sunglasses {subject} could pass for a tourist",
        "awe": "rays of pure gold fall from the sun and crown {subject}",
        "excitement": "such a sunny morning is perfect for a trip to {subject}",
        "anger": "how unfair that {person} enjoys the sun in {subject} while I work",
        "disgust": "sweat and flies must fill {subject} after a day in this sun",
        "fear": "there is no shade to save {subject} from the burning sun",
        "sadness": "seeing {subject} in the sun reminds me of summers that are gone",
        "something else": "whether the sun is rising or setting on {subject} is hard to tell",
    },
    "fireworks": {
        "amusement": "apparently {subject} has thrown itself a birthday party with fireworks",
        "awe": "enormous flowers of light bloom in the night above {subject}",
        "contentment": "watching the fireworks from {subject} would be so cosy",
        "anger": "some careless fool is setting off fireworks right beside {subject}",
        "disgust": "tomorrow {subject} will stink of burnt fireworks",
        "fear": "one spark from the fireworks could set {subject} alight",
        "sadness": "nobody has invited {person} in {subject} to the fireworks",
        "something else": "whatever the fireworks over {subject} celebrate is a mystery to me",
    },
    "fire": {
        "amusement": "evidently the barbecue behind {subject} got out of hand",
        "awe": "towering flames rise over {subject} with tremendous power",
        "contentment": "warm firelight glows behind {subject} like a hearth in winter",
        "excitement": "just in time {subject} escapes the flames like an action hero",
        "disgust": "blistering paint drips from {subject} in the heat of the flames",
        "fear": "any moment now the fire will reach {subject} with {person} inside",
        "sadness": "after the fire only ashes will be left of {subject}",
        "something else": "whoever started the fire behind {subject} has left no clue",
    },
    "smog": {
        "amusement": "somehow {subject} has landed in a bowl of pea soup",
        "awe": "even in all this smog {subject} stands proud and bright",
        "contentment": "gentle green haze wraps {subject} like a blanket of moss",
        "excitement": "green bubbles turn a trip to {subject} into a voyage to another planet",
        "anger": "greedy factories have poisoned the air around {subject}",
        "fear": "toxic smog is creeping towards {person} in {subject}",
        "sadness": "once {subject} knew clean air instead of this smog",
        "something else": "those green bubbles around {subject} could be anything",
    },
    "storm": {
        "amusement": "twice the lightning has aimed at {subject} and missed",
        "awe": "mighty bolts of lightning split the whole sky above {subject}",
        "contentment": "inside {subject} it must be snug while the thunder rolls",
        "excitement": "my heart races as the lightning flashes around {subject}",
        "anger": "somebody should have warned {person} in {subject} about the thunderstorm",
        "disgust": "filthy storm clouds hang over {subject} like old rags",
        "sadness": "without a single friend {subject} has to face the thunderstorm",
        "something else": "counting the seconds will tell how far the lightning is from {subject}",
    },
    "rain": {
        "amusement": "today of all rainy days {subject} forgot its umbrella",
        "awe": "a whole ocean of rain is falling on {subject}",
        "contentment": "raindrops tapping on {subject} would send me to sleep",
        "excitement": "dancing around {subject} in the pouring rain would be thrilling",
        "anger": "yet again the rain has spoiled the day for {person} in {subject}",
        "disgust": "everything in {subject} must be damp and mouldy from the rain",
        "fear": "if the rain goes on a flood will swallow {subject}",
        "something else": "who knows how long {subject} has been waiting for the rain to stop",
    },
    "fog": {
        "amusement": "playing hide and seek in the fog is not going well for {subject}",
        "awe": "out of the mist {subject} rises like a vision",
        "contentment": "quiet fog hushes everything around {subject}",
        "excitement": "an unknown land could be waiting in the fog beyond {subject}",
        "anger": "this stubborn fog hides the whole view behind {subject}",
        "disgust": "clammy fog sticks to {subject} like a wet sock",
        "fear": "something is watching {subject} from inside the fog",
        "sadness": "someone was lost in the fog and {person} still waits in {subject}",
    },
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


def _scenes(random: Random) -> Iterator[Scene]:
    """Every nine scenes show all nine skies: four pairs, and one neutral scene alone."""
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
    others = [(emotion, scene.sentence(text)) for emotion, text in _SECOND_THOUGHTS[scene.sky.name].items()]
    usual = write_captions(scene, scene.sky.emotion, viewers - len(others), random)
    return [*((scene.sky.emotion, caption) for caption in usual), *others]


def write_captions(scene: Scene, emotion: str, count: int, random: Random) -> list[str]:
    """No caption is repeated until all have been used."""
    texts = [scene.sentence(template, sky) for template in _TEMPLATES[emotion] for sky in scene.sky.phrases]
    random.shuffle(texts)
    return [texts[index % len(texts)] for index in range(count)]


@dataclass(frozen=True)
class Gallery:
    """The files of a synthetic gallery, which are the first two arguments of `prepare`.

    Attributes:
        csvs: The annotation files of the first round and the contrastive round.
        images: The folder of pictures.
    """

    csvs: list[Path]
    images: Path


def write_gallery(
    folder: str | Path, *, paintings: int = 360, size: int = 128, seed: int = 0, every_emotion: bool = False
) -> Gallery:
    """Paint and annotate a synthetic gallery, in the file formats of ArtEmis.

    Args:
        folder: The folder to write. An earlier gallery there is replaced.
        paintings: How many pictures to paint. It is at least 2.
        size: The side of each square picture, from 16 to 2,048 pixels.
        seed: The seed of the pictures and their captions.
        every_emotion: Give each picture fourteen viewers, who explain all nine emotions. Otherwise it has five, as in
            ArtEmis. Either way, a few pictures get enough viewers for the split `c40`.
    """
    if paintings < 2 or not 16 <= size <= 2048:
        raise InputError(f"A gallery needs 2 or more paintings of 16 to 2,048 px, not {paintings} of {size} px.")
    folder = Path(folder)
    require_own_folder(folder, _MARKER, "a gallery")
    random = Random(seed)
    scenes = list(islice(_scenes(random), paintings))
    if every_emotion:  # so that a small speaker can get all right: ResNet-18's features miss one colour in eight
        scenes = [replace(scene, names_colour=False) for scene in scenes]
    with atomic_folder(folder, replaces=()) as draft:
        (draft / _MARKER).write_text(_NOTICE, encoding="utf-8")
        _write_csv(draft / _V1, _V1_HEADER, _v1_rows(scenes, every_emotion, random))
        _write_csv(draft / _CONTRASTIVE, _CONTRASTIVE_HEADER, _contrastive_rows(scenes, random))
        for scene in scenes:
            style = draft / _IMAGES / scene.style
            style.mkdir(parents=True, exist_ok=True)
            scene.paint(size).save(style / f"{scene.name}.jpg", quality=92, subsampling=0)
        carry_over(folder / _IMAGES, draft / _IMAGES, _PAINTED)
    return Gallery([folder / _V1, folder / _CONTRASTIVE], folder / _IMAGES)


def _v1_rows(scenes: Sequence[Scene], every_emotion: bool, random: Random) -> Iterator[_Row]:
    react, usual = (every_reaction, _VIEWERS_OF_EVERY_EMOTION) if every_emotion else (first_reactions, _VIEWERS)
    # A few paintings go to C40, as long as three are left for the other splits.
    crowded = random.sample(scenes, max(0, min(2 + len(scenes) // 150, len(scenes) - 3)))
    for scene in scenes:
        viewers = C40_ANNOTATIONS + random.randrange(4) if scene in crowded else usual
        for emotion, caption in react(scene, viewers, random):
            yield scene.style, scene.name, emotion, caption, viewers


def _contrastive_rows(scenes: Sequence[Scene], random: Random) -> Iterator[_Row]:
    for _, twins in groupby(scenes, key=lambda scene: scene.number):
        for anchor, pick in permutations(twins, 2):
            for caption in write_captions(pick, pick.sky.emotion, _PICKS, random):
                yield pick.sky.emotion, caption, pick.style, pick.name, anchor.style, anchor.name, _PICKS


def _write_csv(path: Path, header: str, rows: Iterator[_Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])
