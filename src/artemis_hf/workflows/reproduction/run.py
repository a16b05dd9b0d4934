"""Runs the steps that are left, and writes the report."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list

from artemis_hf.contrast.analysis import RESULTS
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.evaluation.evaluation_folder import SCORES
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.region_files import RegionFile
from artemis_hf.paper.design import TRAININGS
from artemis_hf.paper.report import render_reproduction
from artemis_hf.paper.tables import paper_tables, per_emotion_means
from artemis_hf.storage import atomic_file, require_format, require_own_folder, write_json
from artemis_hf.training.checkpoints import RECORD
from artemis_hf.workflows.reproduction.costs import BUDGETS, Costs, duration
from artemis_hf.workflows.reproduction.plan import FIRST_SEED, Plan, Step

logger = logging.getLogger(__name__)

_MARKER, _FORMAT_VERSION = "reproduction.json", 1
_PAPER_ROWS = 455_000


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
    out: str | Path = "runs/reproduction",
) -> dict[str, Any] | None:
    """Train and evaluate all that the paper's tables need, and write `results.json` and `report.html` in `out`.

    Steps that an earlier call finished are skipped. `budget` names the speakers' recipes, and `settings` override them.
    Figure 5 needs a GoEmotions `classifier`, or the folder `goemotions_data` to train one on. It returns the results,
    except in a `dry_run`, which only logs the plan, and in all but the first of several processes.
    """
    if budget not in BUDGETS:
        raise InputError(f"Unknown budget {budget!r}. Choose one of: {', '.join(BUDGETS)}.")
    if seeds < 1:
        raise InputError(f"At least 1 seed is needed, not {seeds}.")
    if goemotions_data is not None and classifier is not None:
        raise InputError("--goemotions-data trains the classifier that --classifier would name. Give one of the two.")
    first = process_state().is_main_process  # before any broadcast, which would start Accelerate its own way
    folder, data, region_file = Path(out), PreparedDataset(dataset), RegionFile.of(regions, region_ids)
    require_own_folder(folder, _MARKER, "a reproduction", key="budget")
    plan = Plan(data, folder, budget, settings or {}, {"regions": regions, "region_ids": region_ids})
    identity = {
        "format_version": _FORMAT_VERSION,
        "budget": budget,
        "fingerprint": data.fingerprint,
        "regions": region_file and region_file.path.name,
    }
    _require_same(folder, identity)
    numbers = list(range(FIRST_SEED, FIRST_SEED + seeds))
    steps = [step for seed in numbers for step in plan.seed_steps(seed)] + plan.analysis_steps(
        goemotions_data, classifier
    )
    (left,) = broadcast_object_list([_unfinished(steps)])
    _announce(plan, steps, left)
    if dry_run:
        return None

    if first:
        write_json(folder / _MARKER, identity)
    for count, index in enumerate(left, start=1):
        logger.info(f"\nStep {count} of {len(left)}: {_name(plan, steps[index])}")
        started = time.monotonic()
        steps[index].run()
        logger.info(f"The step took {duration(time.monotonic() - started)}.")
    return _report(plan, numbers) if first else None


def _require_same(folder: Path, identity: Mapping[str, Any]) -> None:
    if not (folder / _MARKER).is_file():
        return
    before = _read(folder / _MARKER)
    require_format(folder, before.get("format_version", 0), _FORMAT_VERSION)
    if not any(folder.glob(f"seed-*/*/{RECORD}")):  # a first command that failed holds nobody to its options
        return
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


def _announce(plan: Plan, steps: Sequence[Step], left: Sequence[int]) -> None:
    costs = Costs(plan.budget)
    seconds = [step.estimate(costs) for step in steps]  # the finished ones too: they have filled the caches
    logger.info(f"The plan, at the {plan.budget} budget{', on the synthetic gallery' * plan.data.synthetic}:")
    for index, step in enumerate(steps):
        logger.info(f"  {_name(plan, step):<40} {duration(seconds[index]) if index in left else 'finished':>9}")
    total = duration(sum(seconds[index] for index in left))
    logger.info(f"{len(left)} of {len(steps)} steps are left: roughly {total}, or less if training stops early.")


def _name(plan: Plan, step: Step) -> str:
    return step.result.parent.relative_to(plan.out).as_posix()


def _report(plan: Plan, numbers: list[int]) -> dict[str, Any]:
    seeds = [{name: _read(plan.scores_folder(name, seed) / SCORES) for name in plan.scorings} for seed in numbers]
    analysis = _read(plan.out / "analysis" / RESULTS)
    notes = [note for seed in seeds for summary in seed.values() for note in summary["notes"]] + analysis["notes"]
    figure = None
    if "c40" in plan.scorings:
        figure = {
            "items_by_emotion": seeds[0]["c40-per-emotion"]["items_by_emotion"],
            "models": per_emotion_means(seeds),
        }
    else:
        notes.append("Table 3 and Figure 7 are left out: the dataset has no v1 annotations in a c40 split.")
    records = {name: _read(plan.model_folder(name, numbers[0]) / RECORD) for name in plan.recipes}
    captions = {TRAININGS[name].subset: records[name]["dataset"]["captions"] for name in records if "sat" in name}
    if plan.budget != "paper" or plan.settings or captions["combined"] < _PAPER_ROWS / 2:
        notes.insert(0, _scale_note(plan, captions["combined"]))
    summary = {
        "format_version": _FORMAT_VERSION,
        "dataset": plan.data.folder.resolve().name,
        "synthetic": plan.data.synthetic,
        "budget": plan.budget,
        "seeds": numbers,
        "captions": captions,
        "tables": paper_tables(seeds, analysis),
        "figure_7": figure,
        "notes": list(dict.fromkeys(notes)),
    }
    page = render_reproduction(summary, analysis, plan.scores_folder("combined", numbers[0]), stored_images(plan.data))
    write_json(plan.out / "results.json", summary)
    with atomic_file(plan.out / "report.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return summary


def _scale_note(plan: Plan, captions: int) -> str:
    changed = " with changes" * bool(plan.settings)
    return (
        f"These speakers have the {plan.budget} recipes{changed}, and learnt from {captions:,} captions of Combined, "
        f"which has {_PAPER_ROWS:,} over all its splits in the paper. Do not expect the published figures."
    )


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Delete {path.parent}, and run the command again.") from error
