"""An evaluation run: systems caption a split, and are scored beside controls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from accelerate.utils import broadcast_object_list

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.reranking import require_strength
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.evaluation.caption_files import read_entry, write_requests
from artemis_hf.evaluation.controls import CONTROLS, score_controls
from artemis_hf.evaluation.examiner import Examiner
from artemis_hf.evaluation.metric_names import choose_metrics
from artemis_hf.evaluation.panel import METRICS, Panel
from artemis_hf.evaluation.protocols import Exam, Key, build_exam, find_protocol
from artemis_hf.evaluation.recall import Recall
from artemis_hf.evaluation.report import SCORES, write_evaluation
from artemis_hf.evaluation.scoring import Result, compare
from artemis_hf.evaluation.systems import Entry, System, is_file, name_systems
from artemis_hf.features.devices import process_state
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.region_files import RegionFile
from artemis_hf.metrics.tokenizer import mangling
from artemis_hf.storage import check_writable, require_own_folder


def evaluate(
    models: System | Sequence[System] | Mapping[str, System | Sequence[System]],
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    split: str | None = None,
    protocol: str = "default",
    metrics: Sequence[str] | None = None,
    classifier: str | None = None,
    judges: Mapping[str, str | None] | None = None,
    language: str | None = None,
    tokenizer: str | None = None,
    contrast: float | Sequence[float] = 0,
    paintings: int | None = None,
    regions: str | Path | None = None,
    region_ids: str | Path | None = None,
    cache: bool | None = None,
    fast: bool = False,
    out: str | Path | None = None,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Score captioners on a split. `out` gets the returned scores as JSON, every caption, tables and an HTML report.

    Each of `models` is a speaker's folder or Hub id, a file of captions, a `Speaker`, a transformers pipeline, or a
    function from a list of images and a list of emotions to a list of captions. A dictionary names them, and a list
    in it holds the seeds of one system.

    `subset` and `split` default to the protocol's. `classifier` judges emotions, and `judges` names other models for
    `fluency`, `image_match` or `specificity`, or `None` to go without. `regions` and `region_ids` are for speakers
    that were trained on precomputed features. Each speaker is scored at each strength of `contrast`, on a seeded
    sample of `paintings` if that is set. An interrupted call goes on from its cached captions. A function's are then
    dropped unless `cache` is true; if it is false, nothing earlier is used. `fast` is as in `Speaker.load`.

    Under `accelerate launch`, the processes share the speakers' work, and each returns the first one's scores.
    """
    if out is not None:
        require_own_folder(Path(out), SCORES, "an evaluation", key="controls")
    systems, seeds = name_systems(models)
    if taken := systems.keys() & set(CONTROLS):
        raise InputError(f"A control is named {taken.pop()!r} already. Choose another name.")
    region_file = RegionFile.of(regions, region_ids)
    data, exam = _exam(dataset, protocol, subset, split, paintings, language, tokenizer)
    strengths = list(dict.fromkeys(contrast if isinstance(contrast, Sequence) else [contrast]))
    for strength in strengths:
        require_strength(strength)
    recall = None
    if region_file is None and not trust_remote_code and Recall.suits(systems.values()):
        sources = [classifier or Path("runs", "text-emotion"), *(judges or {}).values()]
        asked = [seeds, metrics, classifier, dict(judges or {}), strengths, fast]
        which = [data.folder.resolve().name, data.fingerprint, exam.identity]
        recall = Recall(systems, sources, None if out is None else Path(out), asked, which)
        if cache is not False and (recalled := recall.restore()):
            return recalled
    images, first, notes = stored_images(data), process_state().is_main_process, list(exam.notes)

    # Files and judges come before any caption, so that a mistake in them costs no time.
    entries = {
        name: [read_entry(name, Path(str(system)), data, exam, notes)]
        for name, system in systems.items()
        if is_file(system)
    }
    panel = Panel(data, exam, metrics, classifier, judges) if first else None
    (probed,) = broadcast_object_list([panel is not None and "emotion_control" in panel.judges])
    examiner = Examiner(exam, _keys(exam, probed), images, notes, cache)
    for name, system in systems.items():
        if name in entries:
            continue
        if isinstance(system, str | Path):
            system = Speaker.load(system, fast=fast, trust_remote_code=trust_remote_code)
        if isinstance(system, Speaker):
            entries[name] = list(examiner.ask_speaker(name, system, strengths, region_file))
        elif first:
            entries[name] = [examiner.ask_function(name, system)]

    summary = None
    if panel is not None:
        rows = [entry for name in systems for entry in entries[name]]
        results = [_score(entry, exam, panel, notes) for entry in rows]
        controls = score_controls(data, exam, panel, notes, anew=cache is False)
        summary = _summary(data, exam, list(zip(rows, results, strict=True)), [result for _, result in controls], seeds)
        summary["notes"] = list(dict.fromkeys(notes + panel.notes))
        if out is not None:
            write_evaluation(Path(out), summary, list(zip(rows, results, strict=True)), controls, images)
        examiner.finish()
        if recall is not None and panel.complete:
            recall.keep(summary)
    return broadcast_object_list([summary])[0]


def write_items(
    path: str | Path,
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    split: str | None = None,
    protocol: str = "default",
    metrics: Sequence[str] | None = None,
    language: str | None = None,
    paintings: int | None = None,
) -> int:
    """Write what `evaluate` with the same options needs captions for, as CSV or JSON Lines, and return how many."""
    check_writable(Path(path))
    data, exam = _exam(dataset, protocol, subset, split, paintings, language, None)
    keys = _keys(exam, "emotion_control" in choose_metrics(metrics, METRICS, exam.english)[0])
    write_requests(Path(path), keys, stored_images(data))
    return len(keys)


def _exam(
    dataset: str | Path,
    protocol: str,
    subset: str | None,
    split: str | None,
    paintings: int | None,
    language: str | None,
    tokenizer: str | None,
) -> tuple[PreparedDataset, Exam]:
    data = PreparedDataset(dataset, language)
    if data.languages and data.language is None:
        raise InputError(f"{data.folder} has captions in {', '.join(data.languages)}. Choose one with --language.")
    exam = build_exam(data, find_protocol(protocol), subset, split, tokenizer)
    return data, exam if paintings is None else exam.sample(paintings)


def _keys(exam: Exam, probed: bool) -> list[Key]:
    """A painting's are together, so that a batch needs few images."""
    wanted = {item.key for item in (exam.items + exam.probes if probed else exam.items)}
    return [
        (painting, emotion)
        for painting in exam.annotations
        for emotion in exam.emotions
        if (painting, emotion) in wanted
    ]


def _score(entry: Entry, exam: Exam, panel: Panel, notes: list[str]) -> Result:
    captions, probes = entry.of(exam.items), entry.of(exam.probes)
    if "emotion_control" in panel.judges and not probes:
        notes.append(
            f"emotion_control is left out for {entry.name}, which does not caption "
            f"{len(exam.probes) // len(exam.emotions)} seeded paintings for every emotion. `--items` lists those too."
        )
    if empty := sum(not caption.strip() for caption in captions):
        notes.append(f"Empty captions of {entry.name}, which are scored as they are: {empty:,}.")
    if unfinished := entry.count_unfinished(exam.items):
        notes.append(f"Unfinished captions of {entry.name}, which ran into its length limit: {unfinished:,}.")
    notes += [f"{entry.name}: {note}" for note in mangling(captions, exam.tokenizer)]
    emotion_source = exam.protocol.emotion_source if entry.grounded else "none"
    return panel.score(entry.name, exam, captions, emotion_source, probes, entry.built_on)


def _summary(
    data: PreparedDataset,
    exam: Exam,
    systems: list[tuple[Entry, Result]],
    controls: list[Result],
    seeds: Mapping[str, list[str]],
) -> dict[str, Any]:
    counts = Counter(item.emotion for item in exam.items)
    rows = [
        result.summary()
        | {"model": entry.model, "contrast": entry.contrast, "unfinished": entry.count_unfinished(exam.items)}
        for entry, result in systems
    ]
    return {
        "format_version": 1,
        "protocol": exam.protocol.name,
        "approximate": exam.approximate,
        "dataset": data.folder.resolve().name,
        "synthetic": data.synthetic,
        "subset": exam.subset,
        "split": exam.split,
        "language": exam.language,
        "paintings": len(exam.annotations),
        "items_by_emotion": {name: counts[name] for name in exam.emotions if counts[name]},
        "models": rows,
        "seeds": [group for name, members in seeds.items() for group in _over_seeds(name, members, rows)],
        "controls": [result.summary() for result in controls],
        "comparisons": [compare(*pair) for pair in combinations((result for _, result in systems), 2)],
    }


def _over_seeds(name: str, members: list[str], rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each strength of contrast, the mean and the standard deviation of the scores that all the seeds have."""
    groups = []
    for contrast in dict.fromkeys(row["contrast"] for row in rows):
        if len(runs := [row for row in rows if row["model"] in members and row["contrast"] == contrast]) < 2:
            continue
        keys = [key for key in runs[0]["scores"] if all(key in run["scores"] for run in runs)]
        groups.append(
            {
                "name": f"{name}, contrast {contrast:g}" if contrast else name,
                "models": [run["name"] for run in runs],
                "mean": {key: fmean(run["scores"][key] for run in runs) for key in keys},
                "spread": {key: stdev(run["scores"][key] for run in runs) for key in keys},
                "not_counted": sorted({key for run in runs for key in run["not_counted"]}),
            }
        )
    return groups
