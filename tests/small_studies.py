"""Studies of 25 plain pictures, which need no model, and answers that do not resemble each other."""

import random
import string

from PIL import Image

from artemis_hf.data.image_store import store_folder
from artemis_hf.studies import Study
from artemis_hf.studies.database import Settings, create_database, new_study

MARKUP = '=1+1 <img src=x onerror="document.title=1"> <b>bold</b> {{7*7}} **sky**'
_letters = random.Random(0)


def make_study(folder, kind="label", **settings):
    """In a contrastive round every painting has five positive votes, and the 24 others as its candidates."""
    (pictures := folder / "pictures").mkdir(exist_ok=True)
    for number in range(25):
        Image.new("RGB", (320, 240), (10 * number, 90, 250 - 10 * number)).save(pictures / f"{number:02}.jpg")
    contents = {
        "label": lambda row: {},
        "contrast": lambda row: {
            "votes": [0, 2, 3, 0, 0, 0, 0, 0, 0],
            "sentiment": "positive",
            "candidates": [other for other in range(25) if other != row],
        },
        "compare": lambda row: {"emotion": "awe", "captions": [f"first {MARKUP}", "second caption"]},
    }
    speakers = ["alpha-speaker", "beta-speaker"] if kind == "compare" else []
    with new_study(folder / kind) as draft:
        images = store_folder(pictures, draft).to_pylist()
        tasks = {row: contents[kind](row) for row in range(25)}
        create_database(draft, Settings(kind, speakers=speakers, **settings), images, tasks)
    return Study(folder / kind)


def sentence():
    return " ".join("".join(_letters.choices(string.ascii_lowercase, k=7)) for _ in range(6))


def answer(study, name, **changes):
    """Answer the annotator's next task, and return it."""
    task = study.lease(name)
    given = {"choice": 0, "emotion": task.emotions[0], "explanation": sentence()}
    assert study.submit(name, task.token, **given | changes)
    return task
