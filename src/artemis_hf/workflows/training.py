"""Train a speaker, score it on validation, and save it with its card."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from artemis_hf.captioning.records import load_record
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.features.region_files import RegionFile
from artemis_hf.pretrained import short_name
from artemis_hf.training.speaker_recipes import resolve_recipe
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
    """Train a speaker, score it on the validation split, and save it with its card.

    Args:
        model: The kind of speaker: `sat`, `lm`, `m2`, `patch-m2`, `nn` or `vlm`. By default it is `sat`, or the kind of
            `init_from`.
        dataset: A folder made by `prepare`.
        subset: `combined`, `artemis`, `contrastive` or `full`. By default it is the first of these that the dataset
            has.
        language: Learn only from the rows in this language. With `init_from`, the default is that speaker's.
        recipe: The name of one of the speaker's recipes, such as `default`, `small` or `paper`, or the path of a YAML
            file. `guided` and `self-critical` are second stages, which need `init_from`.
        settings: Values that override the recipe's, by dotted name, as in `{"config.dropout": 0.2}`.
        init_from: The folder or Hub id of a trained speaker to tune.
        regions: A file of precomputed region features for M²: the authors' TSV, or HDF5.
        region_ids: The file that names the paintings behind the ids in `regions`: `wikiart_split.pkl` or a CSV file.
        resume: Go on from the checkpoint in the model folder.
        out: The model folder to write. By default it is `runs/MODEL`, or with `init_from`, `runs/PARENT-RECIPE`, where
            the default recipe is called `tuned`. A different run in the folder is replaced only if `out` names it.

    Returns:
        The model folder, which `Speaker.load` reads.

    Examples:
        ```python
        from artemis_hf.workflows import train

        folder = train("sat", "artemis_v2", recipe="small", settings={"epochs": 8})
        ```
    """
    name, resolved = resolve_recipe(model, recipe, settings or {}, init_from)
    stage = "tuned" if recipe == "default" else Path(recipe).stem
    default = name if init_from is None else f"{Path(short_name(init_from)).name}-{stage}"
    folder = Path(out or Path("runs") / default)
    if init_from is not None and Path(init_from).resolve() == folder.resolve():
        raise InputError(f"The tuned speaker would replace {init_from}, which it starts from. Choose another --out.")
    if resume:
        name, resolved = resolve_recipe(model, recipe, settings or {}, init_from, SpeakerRun.begun_recipe(folder))
    region_file, data = RegionFile.of(regions, region_ids), PreparedDataset(dataset, language)
    if init_from is not None and data.languages and not data.language and (parent := load_record(init_from)):
        data = PreparedDataset(dataset, parent.dataset.get("language"))
    run = SpeakerRun(name, resolved, folder, data, subset or data.default_subset, init_from, region_file)
    run.complete(resume, folder_named=out is not None)
    return folder
