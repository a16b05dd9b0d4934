"""Make a study's folder, and the study of the first round, which needs no model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from artemis_hf.data.image_store import store_folder
from artemis_hf.errors import InputError
from artemis_hf.storage import atomic_folder
from artemis_hf.studies.database import DATABASE, Settings, create_database
from artemis_hf.studies.study import Study


def start_labelling(images: str | Path, out: str | Path, *, per_task: int = 5, min_words: int = 5) -> Study:
    """The first round, for a folder of images with no labels: one image, nine emotions, an explanation."""
    settings = Settings("label", per_task, min_words)
    with new_study(out) as draft:
        pictures = store_folder(Path(images).expanduser(), draft).to_pylist()
        create_database(draft, settings, pictures, {row: {} for row in range(len(pictures))})
    return Study(out)


@contextmanager
def new_study(out: str | Path) -> Iterator[Path]:
    """Yield the folder to fill. Nothing is ever replaced: a study holds people's work."""
    folder = Path(out).expanduser()
    if (folder / DATABASE).exists():
        raise InputError(f"{folder} is a study already. Run `artemis-hf collect serve` on it, or choose another --out.")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another --out.")
    with atomic_folder(folder, ()) as draft:
        yield draft
