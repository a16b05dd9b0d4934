"""From CSV files and image folders to a corpus: decide which rows are usable, and account for the others."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.annotations import ARTEMIS, read_annotations
from artemis_hf.data.catalog import ImageCatalog, Painting
from artemis_hf.data.columns import distinct, map_distinct
from artemis_hf.data.corpus import Corpus, join_corpus
from artemis_hf.data.image_store import store_images
from artemis_hf.data.inputs import Inputs
from artemis_hf.data.names import Name, readable
from artemis_hf.data.splits import C40_ANNOTATIONS, read_splits, seeded_splits, stated_splits, statements_in
from artemis_hf.errors import InputError

SKIPPED, KEPT = "skipped", "kept without its anchor's image"


def assemble(inputs: Inputs, store: Path, *, seed: int, strict: bool, trim_combined: bool) -> Corpus:
    """Read the files and store their images under `store`. Whatever can fail before decoding does so first."""
    catalog = ImageCatalog(inputs.image_folders)
    rows = read_annotations(inputs.csvs)
    names = {packed: Name.unpack(packed) for column in ("name", "anchor") for packed in distinct(rows[column])}
    found, unfound = catalog.identify(set(names.values()))
    if names and not found:
        raise InputError(
            f"No painting of {inputs.csvs[0]} has an image in {', '.join(map(str, inputs.image_folders))}. "
            f"{next(unfound[name] for name in names.values())}"
        )
    ids = {
        packed: (found[name].name if name in found else name.without_extension()).id for packed, name in names.items()
    }
    rows = rows.append_column("painting_id", map_distinct(rows["name"], ids.get, pa.string()))
    rows = rows.append_column("anchor_id", map_distinct(rows["anchor"], ids.get, pa.string()))
    rows = rows.append_column("anchor_problem", pa.nulls(len(rows), pa.string()))
    rows = _mark_images(rows, {packed: unfound[name] for packed, name in names.items() if name in unfound})

    if inputs.splits:
        stated = _splits_from_file(inputs.splits, catalog, found)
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

    problems = _problems(rows)
    splits = _complete_splits(rows, stated, seed)
    rows = rows.drop_columns(["name", "anchor"]).filter(pc.is_null(rows["problem"]))
    pictures = {each.name.id: (each.name, stored[each.path]) for each in needed.values() if each.path in stored}
    return join_corpus(rows, pictures, splits, problems, seed=seed, trim_combined=trim_combined)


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


def _splits_from_file(path: Path, catalog: ImageCatalog, found: Mapping[Name, Painting]) -> dict[str, str]:
    """Names go through the catalog, so the file may spell them in any way that leads to the same image."""
    ids = {painting.path: painting.name.id for painting in found.values()}

    def identify(name: Name) -> str | None:
        paths = [found[name].path] if name in found else catalog.candidates(name)
        return ids.get(paths[0]) if len(paths) == 1 else None

    return stated_splits(statements_in(path, read_splits(path), identify))


def _splits_from_rows(rows: pa.Table) -> dict[str, str]:
    columns = ["file", "painting_id", "split"]
    stating = rows.select([*columns, "line"]).filter(pc.not_equal(rows["split"], "")).drop_null()
    groups = stating.unify_dictionaries().group_by(columns, use_threads=False).aggregate([("line", "min")])
    return stated_splits(zip(*groups.select(["file", "line_min", *columns[1:]]).to_pydict().values(), strict=True))


def _complete_splits(rows: pa.Table, stated: Mapping[str, str], seed: int) -> dict[str, str]:
    """Paintings with no stated split go to C40 if they have enough v1 annotations, and are drawn otherwise."""
    counts = pc.value_counts(rows["painting_id"].filter(pc.equal(rows["source"], ARTEMIS)))
    crowded = counts.field("values").filter(pc.greater_equal(counts.field("counts"), C40_ANNOTATIONS))
    splits = dict.fromkeys(crowded.to_pylist(), "c40") | dict(stated)
    usable = distinct(rows["painting_id"].filter(pc.is_null(rows["problem"])))
    return splits | seeded_splits([id_ for id_ in usable if id_ not in splits], seed)
