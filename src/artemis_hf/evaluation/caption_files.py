"""The files by which a system that runs elsewhere takes part: the items to caption, and its captions of them."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from artemis_hf.data import PreparedDataset
from artemis_hf.data.captions import MAX_CAPTION_CHARACTERS, CaptionTable, read_captions
from artemis_hf.data.layouts import cell_list
from artemis_hf.data.matching import Matcher
from artemis_hf.data.tables import write_spreadsheet
from artemis_hf.errors import InputError
from artemis_hf.evaluation.protocols import Exam, Key
from artemis_hf.evaluation.systems import Entry
from artemis_hf.features.extraction import StoredImage
from artemis_hf.languages import same_language
from artemis_hf.storage import atomic_file

logger = logging.getLogger(__name__)

_NAMED = 3


def write_requests(path: Path, keys: list[Key], images: Mapping[str, StoredImage]) -> None:
    """A file that is there already may have been filled in, so only the same content replaces it."""
    header = ("painting_id", "image", "emotion")
    rows = [(painting, str(images[painting].path.resolve()), emotion) for painting, emotion in keys]
    with atomic_file(path) as draft:
        if path.suffix.lower() == ".csv":
            write_spreadsheet(draft, header, rows)
        elif path.suffix.lower() in (".jsonl", ".ndjson"):
            _write_lines(draft, (dict(zip(header, row, strict=True)) for row in rows))
        else:
            raise InputError(f"Cannot tell the format of {path}. End its name in .csv or .jsonl.")
        if path.exists() and path.read_bytes() not in (b"", draft.read_bytes()):
            raise InputError(f"{path} holds something else. Delete it, or give --items another name.")


def write_captions(path: Path, exam: Exam, entry: Entry) -> None:
    """One line for each item, as `score` reads it. `read_entry` finds in it all that the entry holds."""
    probed = {item.painting for item in exam.probes} if entry.of(exam.probes) else set()
    rows: list[dict[str, Any]] = []
    for item in exam.items:
        row = {
            "painting_id": item.painting,
            "emotion": item.emotion,
            "prediction": exam.protocol.written(entry.captions[item.key]),
        }
        rows.append(row | {"references": item.references, "reference_emotions": item.reference_emotions})
        if exam.language:
            rows[-1]["language"] = exam.language
        if entry.unfinished is not None:
            rows[-1]["finished"] = item.key not in entry.unfinished
        if item.painting in probed:
            probed.remove(item.painting)
            rows[-1]["every_emotion"] = [
                exam.protocol.written(entry.captions[item.painting, name]) for name in exam.emotions
            ]
    if entry.built_on:
        rows[0]["pretrained_models"] = list(entry.built_on)
    _write_lines(path, rows)


def read_entry(name: str, path: Path, data: PreparedDataset, exam: Exam, notes: list[str]) -> Entry:
    """Missing items and conflicting ones are refused. Extra and repeated ones are left out, and `notes` names them."""
    table = read_captions(path, predicted=True, required=["image"])
    emotions, lines = table.column("emotion"), table.column("line")
    entry = Entry(name, name, {}, set() if any(table.column("finished")) else None, grounded=any(emotions))
    entry.built_on = [
        model for cell in table.column("pretrained_models") if cell for model in cell_list(cell) or [cell]
    ]
    wanted, places = {item.key for item in exam.items + exam.probes}, dict[Key, int]()
    extra, repeated, foreign, embedded = [], [], 0, dict[Key, str]()
    paintings, problems = _paintings(table, data, notes)
    cells = map(table.column, ("text", "language", "finished", "every_emotion"))
    for line, (label, found), emotion, text, language, finished, every in zip(
        lines, paintings, emotions, *cells, strict=True
    ):
        if language and exam.language and not same_language(language, exam.language):
            foreign += 1
            continue
        if len(text := text or "") > MAX_CAPTION_CHARACTERS:
            raise InputError(
                f"{table.place(line)}: a caption may have {MAX_CAPTION_CHARACTERS:,} characters. Shorten it."
            )
        asked = [_emotion(emotion, exam, table.place(line))] if entry.grounded else list(exam.emotions)
        if not (keys := [(painting, each) for painting in found for each in asked if (painting, each) in wanted]):
            extra.append(f"{label} ({emotion})" if emotion else label)
        for key in keys:
            if entry.captions.setdefault(key, text) != text:
                raise InputError(
                    f"{table.place(line)} and {table.unit} {places[key]} have different captions for {_listed([key])}. "
                    "Keep one of them."
                )
            if places.setdefault(key, line) != line:
                repeated.append(key)
            if entry.unfinished is not None and str(finished).lower() in ("false", "0"):
                entry.unfinished.add(key)
            if len(others := cell_list(every or "") or ()) == len(exam.emotions):
                embedded |= {(key[0], each): other for each, other in zip(exam.emotions, others, strict=True)}

    if missing := list(dict.fromkeys(item.key for item in exam.items if item.key not in entry.captions)):
        cause = f" It has names that fit no painting: {problems[0]}" if problems else ""
        cause += f" {foreign:,} of its captions are not in {exam.language}." if foreign else ""
        raise InputError(
            f"{path} lacks {len(missing):,} of the items of {exam.split}: {_listed(missing)}.{cause} "
            "`evaluate --items FILE` writes what must be captioned."
        )
    entry.captions = embedded | entry.captions
    if extra and not exam.sampled:
        notes.append(f"{path} has {len(extra):,} extra captions, which are not scored: {_listed(extra)}.")
    if repeated and exam.protocol.item != "row":  # such a protocol repeats its items itself
        notes.append(
            f"{path} repeats {len(set(repeated)):,} items, which are scored once: {_listed(dict.fromkeys(repeated))}."
        )
    if foreign:
        notes.append(f"{path} has {foreign:,} captions in other languages than {exam.language}, which are not scored.")
    return entry


def _paintings(
    table: CaptionTable, data: PreparedDataset, notes: list[str]
) -> tuple[list[tuple[str, list[str]]], list[str]]:
    """For each row, its image's name and the paintings that it means; and why any name means none."""
    meanings = defaultdict(list)
    for painting, file in zip(*data.paintings().select(["painting_id", "file_name"]).to_pydict().values(), strict=True):
        meanings[painting].append(painting)
        meanings[file].append(painting)  # identical images are stored once
    matcher = Matcher(meanings)
    names = table.names(column := table.best_column(matcher))
    if None in names:
        raise InputError(f"{table.place(table.column('line')[names.index(None)])} has no {column}. Give every row one.")
    logger.info(table.describe(column))
    matches = matcher.match(filter(None, names))
    notes += matches.notes
    found = [(name.id, meanings.get(matches.found.get(name, ""), [])) for name in names if name]
    return found, list(matches.problems.values())


def _emotion(cell: str | None, exam: Exam, place: str) -> str:
    try:
        return exam.emotions.parse_cell(cell or "")
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _listed(items: Collection[Key | str]) -> str:
    shown = [item if isinstance(item, str) else f"{item[0]} ({item[1]})" for item in list(items)[:_NAMED]]
    return ", ".join(shown) + (f" and {len(items) - _NAMED:,} more" if len(items) > _NAMED else "")


def _write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
