"""The paper's experiments as one resumable job."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

from artemis_hf.captioning.records import RECORD
from artemis_hf.data import PreparedDataset
from artemis_hf.devices import process_state
from artemis_hf.errors import InputError
from artemis_hf.features.region_files import RegionFile
from artemis_hf.paper.report import write_reproduction
from artemis_hf.paper.steps import BUDGETS, FIRST_SEED, Reproduction, Step, read_result
from artemis_hf.storage import require_format, require_own_folder, write_json
from artemis_hf.training.checkpoints import RESUME_POINT, decided_once, only_run_in
from artemis_hf.workflows.training import train

logger = logging.getLogger(__name__)

_MARKER, _FORMAT_VERSION = "reproduction.json", 1


def reproduce(
    dataset: str | Path = "artemis_v2",
    *,
    budget: str = "default",
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    goemotions_data: str | Path | None = None,
    classifier: str | None = None,
    regions: str | Path | None = None,
    region_ids: str | Path | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    out: str | Path = "runs/reproduction",
) -> dict[str, Any] | None:
    """Train and evaluate all that the paper's tables need. Steps that an earlier call finished are skipped.

    Args:
        dataset: A folder made by `prepare`.
        budget: Which of their recipes the speakers use: `small`, `default` or `paper`.
        seeds: How many times to train each speaker, with seeds from 2021 up.
        settings: Values that override the recipes', as in `{"epochs": 3}`, or for one speaker, `{"sat.epochs": 3}`.
        goemotions_data: A folder with GoEmotions' `train.tsv` and `dev.tsv`, on which to train the classifier that
            Figure 5 needs.
        classifier: The folder or Hub id of a trained GoEmotions classifier, in place of `goemotions_data`.
        regions: A file of precomputed region features for M²: the authors' TSV, or HDF5.
        region_ids: The file that names the paintings behind the ids in `regions`: `wikiart_split.pkl` or a CSV file.
        dry_run: Only log the steps and their sizes.
        overwrite: Train anew the speakers that `out` holds with other settings, finished or not.
        out: The folder for the speakers, their scores, `results.json` and `report.html`.

    Returns:
        What `results.json` holds. It is `None` in a dry run, and in all but the first of several processes.

    Raises:
        InputError: `out` was begun with another budget, dataset or file of regions.
    """
    if budget not in BUDGETS:
        raise InputError(f"Unknown budget {budget!r}. Choose one of: {', '.join(BUDGETS)}.")
    if seeds < 1:
        raise InputError(f"At least 1 seed is needed, not {seeds}.")
    if goemotions_data is not None and classifier is not None:
        raise InputError("--goemotions-data trains the classifier that --classifier would name. Give one of the two.")
    require_own_folder(folder := Path(out), _MARKER, "a reproduction", key="budget")
    data, region_file = PreparedDataset(dataset), RegionFile.of(regions, region_ids)
    region_options = {"regions": regions, "region_ids": region_ids}
    reproduction = Reproduction(train, data, folder, budget, settings or {}, region_options, overwrite)
    identity = {"format_version": _FORMAT_VERSION, "budget": budget, "fingerprint": data.fingerprint}
    identity["regions"] = region_file and region_file.path.name
    numbers, first = list(range(FIRST_SEED, FIRST_SEED + seeds)), process_state().is_main_process
    with nullcontext() if dry_run else only_run_in(folder):
        _require_same(folder, identity)
        steps = [step for seed in numbers for step in reproduction.seed_steps(seed)]
        steps += reproduction.analysis_steps(goemotions_data, classifier)
        process_state().wait_for_everyone()  # all have looked at the folder before any writes to it
        left = decided_once(lambda: _unfinished(steps))
        names = [step.result.parent.relative_to(folder).as_posix() for step in steps]
        logger.info(f"The steps at the {budget} budget{', on the synthetic gallery' if data.synthetic else ''}:")
        for index, step in enumerate(steps):
            logger.info(f"  {names[index]:<40} {step.size if index in left else 'finished'}")
        logger.info(f"{len(left)} of {len(steps)} steps are left. Training may stop early.")
        if dry_run:
            return None

        if first:
            write_json(folder / _MARKER, identity)
        started = time.monotonic()
        for count, index in enumerate(left, start=1):
            logger.info(f"\nStep {count} of {len(left)}: {names[index]}")
            steps[index].run()
            pace = timedelta(seconds=round((time.monotonic() - started) / count))
            logger.info(f"A step has taken {pace} on average. At that pace, {pace * (len(left) - count)} is left.")
        return write_reproduction(reproduction, numbers) if first else None


def _require_same(folder: Path, identity: Mapping[str, Any]) -> None:
    if not (folder / _MARKER).is_file():
        return
    before = read_result(folder / _MARKER)
    require_format(folder, before.get("format_version", 0), _FORMAT_VERSION)
    if not any(any(folder.glob(f"seed-*/*/{name}")) for name in (RECORD, RESUME_POINT)):
        return  # a first command that failed at once holds nobody to its options
    for key, value in identity.items():
        if before.get(key) != value:
            raise InputError(
                f"{folder} was begun with {key} {before.get(key)!r}, and now that is {value!r}. "
                "Repeat the first command, or choose another --out."
            )


def _unfinished(steps: Sequence[Step]) -> list[int]:
    left: dict[Path, int] = {}
    for index, step in enumerate(steps):
        if any(path in left for path in step.inputs) or not step.finished():
            left[step.result] = index
    return list(left.values())
