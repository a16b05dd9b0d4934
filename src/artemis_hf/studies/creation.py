"""Make a study's folder: for the first round, which needs no model, or as a backup of another."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from artemis_hf.data.image_store import share_images, store_folder
from artemis_hf.emotions import Emotions, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_folder, check_writable
from artemis_hf.studies.database import DATABASE, Settings, connect_new, create_database
from artemis_hf.studies.study import Study, as_study


def start_labelling(
    images: str | Path, out: str | Path, *, per_task: int = 5, min_words: int = 5, emotions: Emotions | None = None
) -> Study:
    """Start a first round, in which people give an emotion and an explanation for each image.

    Args:
        images: A folder of images.
        out: The study's folder, which must be new or empty.
        per_task: How many different annotators answer for each painting, from 1 to 1,000.
        min_words: An explanation with fewer different words than this is sent back. It is from 1 to 100.
        emotions: The emotions to choose from, as in `wonder:positive,unease:negative,boredom` or any other form that
            `EmotionSet.of` takes. By default they are ArtEmis's nine.
    """
    settings = Settings("label", per_task, min_words, emotions=EmotionSet.of(emotions))
    with new_study(out) as draft:
        pictures = store_folder(Path(images).expanduser(), draft).to_pylist()
        create_database(draft, settings, pictures, {row: {} for row in range(len(pictures))})
    return Study(out)


def back_up_study(study: Study | str | Path, out: str | Path) -> Study:
    """Copy a study as it is at one moment, even while it is served.

    Args:
        study: A `Study`, or its folder.
        out: The copy's folder, which must be new or empty.

    Returns:
        The copy, which is a study itself.
    """
    study = as_study(study)
    with new_study(out) as draft, closing(connect_new(draft)) as copy:
        with study.database.connection() as database:
            database.backup(copy)
        copy.executescript("PRAGMA journal_mode = DELETE; DELETE FROM logins")  # or restoring would undo a sign-out
        images = [name for (name,) in copy.execute("SELECT file_name FROM images")]
        images += json.loads(copy.execute("SELECT example_pictures FROM controls").fetchone()[0])
        share_images(images, study.folder, draft)
    return Study(out)


@contextmanager
def new_study(out: str | Path) -> Iterator[Path]:
    """Yield the folder to fill. Nothing is ever replaced: a study holds people's work."""
    folder = Path(out).expanduser()
    if (folder / DATABASE).exists():
        raise InputError(f"{folder} is a study already. Run `artemis-hf collect serve` on it, or choose another --out.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    check_writable(folder)
    with atomic_folder(folder, ()) as draft:
        yield draft
