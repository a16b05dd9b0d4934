"""Train a speaker, score it on validation, and save it with its card."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from artemis_hf.captioning.records import load_record
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.features.region_files import RegionFile
from artemis_hf.pretrained import short_name
from artemis_hf.training.plans import plan_speaker
from artemis_hf.training.speaker_run import SpeakerRun


def train(
    model: str | None = None,
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    language: str | None = None,
    recipe: str | Path = "default",
    settings: Mapping[str, Any] | None = None,
    init_from: str | Path | None = None,
    regions: str | Path | None = None,
    region_ids: str | Path | None = None,
    resume: bool = False,
    out: str | Path | None = None,
) -> Path:
    """Train the speaker `model`, by default SAT, and return its folder.

    That is `out`, or else `runs/MODEL`, or with `init_from`, `runs/PARENT-RECIPE`. Only a folder that is named by `out`
    loses a different run. `settings` override the recipe's, by dotted name: `{"config.dropout": 0.2}`.
    `language` selects the rows of one; with `init_from`, the default is that speaker's.
    """
    name, plan = plan_speaker(model, recipe, settings or {}, init_from)
    stage = "tuned" if recipe == "default" else Path(recipe).stem
    default = name if init_from is None else f"{Path(short_name(init_from)).name}-{stage}"
    folder = Path(out or Path("runs") / default)
    if init_from is not None and Path(init_from).resolve() == folder.resolve():
        raise InputError(f"The tuned speaker would replace {init_from}, which it starts from. Choose another --out.")
    if resume:
        name, plan = plan_speaker(model, recipe, settings or {}, init_from, SpeakerRun.begun_recipe(folder))
    region_file, data = RegionFile.of(regions, region_ids), PreparedDataset(dataset, language)
    if init_from is not None and data.languages and not data.language and (parent := load_record(init_from)):
        data = PreparedDataset(dataset, parent.dataset.get("language"))
    run = SpeakerRun(name, plan, folder, data, subset or data.default_subset, init_from, region_file)
    run.complete(resume, folder_named=out is not None)
    return folder
