"""What an imagined viewer feels about a scene, and says. The scene gives the details, the emotion the wording."""

from random import Random

from artemis_hf.data.gallery.scenes import Scene
from artemis_hf.emotions import EMOTIONS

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


def write_captions(scene: Scene, emotion: str, count: int, random: Random) -> list[str]:
    """No caption is repeated until all have been used."""
    subject = f"the {scene.colour.name} {scene.subject.name}"
    texts = [template.format(subject=subject, sky=sky) for template in _TEMPLATES[emotion] for sky in scene.sky.phrases]
    random.shuffle(texts)
    return [f"{text[0].upper()}{text[1:]}." for text in (texts[index % len(texts)] for index in range(count))]
