"""From annotation files and image folders to a dataset's contents: find the usable rows, and list the others."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.annotations import ARTEMIS, in_language, read_annotations
from artemis_hf.data.catalog import ImageCatalog, identify
from artemis_hf.data.contents import Contents, join_contents
from artemis_hf.data.image_store import store_images
from artemis_hf.data.images import find_images
from artemis_hf.data.names import Name, readable
from artemis_hf.data.splits import C40_ANNOTATIONS, complete_splits, read_splits, stated_splits
from artemis_hf.data.tables import distinct, map_distinct
from artemis_hf.emotions import EmotionSet
from artemis_hf.errors import InputError

Location = str | Path
SKIPPED, KEPT = "skipped", "kept without its anchor's image"


@dataclass(frozen=True)
class Inputs:
    """The files and folders that a dataset is made from."""

    csvs: tuple[Path, ...]
    image_folders: tuple[Path, ...]
    splits: Path | None

    @classmethod
    def of(
        cls, csvs: Location | Sequence[Location], images: Location | Sequence[Location], splits: Location | None
    ) -> "Inputs":
        return cls(_paths(csvs), _paths(images), Path(splits).expanduser() if splits else None)

    @property
    def tables(self) -> tuple[Path, ...]:
        return (*self.csvs, self.splits) if self.splits else self.csvs

    def signature(self) -> str:
        """Changes when any of the files does. Missing ones are left for their readers to report."""
        folders = [folder for folder in self.image_folders if folder.is_dir()]
        digest = hashlib.sha256()
        for path in (*self.tables, *(find_images(folders) if folders else ())):
            if path.exists():
                status = path.stat()
                digest.update(repr((path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
        return digest.hexdigest()


def _paths(given: Location | Sequence[Location]) -> tuple[Path, ...]:
    return tuple(Path(path).expanduser() for path in ([given] if isinstance(given, Location) else given))


def assemble(
    inputs: Inputs,
    store: Path,
    emotions: EmotionSet,
    *,
    language: str | None,
    seed: int,
    strict: bool,
    trim_combined: bool,
) -> Contents:
    """Read the files and store their images under `store`. Whatever can fail before decoding does so first."""
    catalog = ImageCatalog(inputs.image_folders)
    rows, notes = read_annotations(inputs.csvs, catalog, emotions)
    if language:
        rows = in_language(rows, language)
    names = {packed: Name.unpack(packed) for column in ("name", "anchor") for packed in distinct(rows[column])}
    matches = catalog.match(names.values())
    found, unfound = identify(matches), matches.problems
    if names and not found:
        raise InputError(
            f"No painting of {inputs.csvs[0]} has an image in {', '.join(map(str, inputs.image_folders))}. "
            f"{next(unfound[name] for name in names.values())} {' '.join(notes)}".strip()
        )
    ids = {
        packed: (found[name].name if name in found else name.without_extension()).id for packed, name in names.items()
    }
    rows = rows.append_column("painting_id", map_distinct(rows["name"], ids.get, pa.string()))
    rows = rows.append_column("anchor_id", map_distinct(rows["anchor"], ids.get, pa.string()))
    rows = rows.append_column("anchor_problem", pa.nulls(len(rows), pa.string()))
    rows = _mark_images(rows, {packed: unfound[name] for packed, name in names.items() if name in unfound})

    if inputs.splits:
        files = {str(painting.path): painting.name.id for painting in found.values()}
        stated = stated_splits(read_splits(inputs.splits, catalog, files))
        unlisted = f"The painting has no split in {inputs.splits}. Add it there."
        rows = _mark(rows, "problem", "painting_id", {id_: unlisted for id_ in ids.values() if id_ not in stated})
    else:
        stated = _splits_from_rows(rows)
    _check(rows, strict)

    needed = {
        packed: found[names[packed]]
        for column in ("name", "anchor")
        for packed in distinct(rows[column].filter(pc.is_null(rows["problem"])))
        if names[packed] in found
    }
    stored, broken = store_images(sorted({painting.path for painting in needed.values()}), store)
    rows = _mark_images(rows, {packed: broken[each.path] for packed, each in needed.items() if each.path in broken})
    _check(rows, strict)

    problems, crowded = _problems(rows), _crowded(rows)
    rows = rows.drop_columns(["name", "anchor"]).filter(pc.is_null(rows["problem"]))
    pictures = {each.name.id: (each.name, stored[each.path]) for each in needed.values() if each.path in stored}
    hashes = {id_: pictures[id_][1].sha256 for id_ in distinct(rows["painting_id"])}
    splits = complete_splits(hashes, stated, crowded, seed)
    notes += [*map(readable, matches.notes), *_leaks(hashes, splits)]
    return join_contents(rows, pictures, splits, problems, notes, emotions, seed=seed, trim_combined=trim_combined)


def _mark(rows: pa.Table, column: str, key: str, problems: Mapping[str, str]) -> pa.Table:
    """Note problems by the value of the `key` column. A row keeps the first that it was given."""
    texts = {value: readable(problem) for value, problem in problems.items()}
    marked = pc.coalesce(rows[column], map_distinct(rows[key], texts.get, pa.string()))
    return rows.set_column(rows.column_names.index(column), column, marked)


def _mark_images(rows: pa.Table, problems: Mapping[str, str]) -> pa.Table:
    return _mark(_mark(rows, "problem", "name", problems), "anchor_problem", "anchor", problems)


def _problems(rows: pa.Table) -> pa.Table:
    rows = rows.filter(pc.or_(pc.is_valid(rows["problem"]), pc.is_valid(rows["anchor_problem"])))
    return pa.table(
        {
            "file": rows["file"],
            "line": rows["line"],
            "painting": rows["painting_id"],
            "outcome": pc.if_else(pc.is_valid(rows["problem"]), SKIPPED, KEPT),
            "problem": pc.coalesce(rows["problem"], rows["anchor_problem"]),
        }
    )


def _check(rows: pa.Table, strict: bool) -> None:
    nothing_left = not rows["problem"].null_count
    if (strict or nothing_left) and len(problems := _problems(rows)):
        first = problems.slice(0, 1).to_pylist()[0]
        scope = (
            "No row is usable."
            if nothing_left
            else f"Rows with a problem: {len(problems):,}; without --strict they are listed and the rest is prepared."
        )
        raise InputError(f"{first['file']}, line {first['line']}: {first['problem']} {scope}")


def _splits_from_rows(rows: pa.Table) -> dict[str, str]:
    columns = ["file", "painting_id", "split"]
    stating = rows.select([*columns, "line"]).filter(pc.not_equal(rows["split"], "")).drop_null()
    groups = stating.unify_dictionaries().group_by(columns, use_threads=False).aggregate([("line", "min")])
    return stated_splits(zip(*groups.select(["file", "line_min", *columns[1:]]).to_pydict().values(), strict=True))


def _crowded(rows: pa.Table) -> set[str]:
    """The paintings with enough v1 annotations for C40. Those in different languages do not add up."""
    rows = rows.filter(pc.equal(rows["source"], ARTEMIS))
    keys = [name for name in ("painting_id", "language") if name in rows.column_names]
    counts = rows.select(keys).group_by(keys, use_threads=False).aggregate([([], "count_all")])
    return set(counts["painting_id"].filter(pc.greater_equal(counts["count_all"], C40_ANNOTATIONS)).to_pylist())


def _leaks(hashes: Mapping[str, str], splits: Mapping[str, str]) -> list[str]:
    """Stated splits are obeyed, even where they part identical images."""
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for painting, sha256 in hashes.items():
        places[sha256].setdefault(splits[painting], painting)
    parted = [
        " and ".join(f"{id_} ({split})" for split, id_ in each.items()) for each in places.values() if len(each) > 1
    ]
    return [f"Identical images that your splits part: {len(parted):,}, such as {first}." for first in parted[:1]]
