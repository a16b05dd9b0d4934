"""Read annotation files of every release, told apart by their headers, into one table."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.names import pack_names, readable
from artemis_hf.data.tables import map_distinct, read_table
from artemis_hf.emotions import EMOTIONS, parse_emotion
from artemis_hf.errors import InputError

MAX_CAPTION_CHARACTERS = 10_000
ARTEMIS, CONTRASTIVE = "artemis", "contrastive"

NAME_ALIASES = {
    "painting": ("painting_id", "image", "file_name", "filename", "file", "image_file"),
    "art_style": ("style",),
}
_ALIASES = {**NAME_ALIASES, "utterance": ("caption", "text")}
_OPTIONAL = ("art_style", "anchor_art_style", "anchor_painting", "utterance_spelled", "split", "version")
# Below a line break in a caption: an emotion that stands as a cell of its own.
_SWALLOWED_ROW = r"\n(.*[,;\t])?({})[,;\t]\S".format("|".join(name.replace(" ", "[ _-]?") for name in EMOTIONS))


def read_annotations(paths: Sequence[Path]) -> pa.Table:
    """Every row of the files.

    Columns: `file`, `line`, `name` and `anchor` (packed names), `emotion` (its id), `utterance`, `source`, `split`
    (as written), `problem` (null if the row is usable), and `utterance_spelled` if any file has it.
    """
    if not paths:
        raise InputError("No annotation file was given. Give the ArtEmis CSV, Contrastive.csv, or your own.")
    tables = [_read_file(path) for path in paths]
    _refuse_overlap(paths, tables)
    return pa.concat_tables(tables, promote_options="default")


def _read_file(path: Path) -> pa.Table:
    table = read_table(
        path, ("painting", "emotion", "utterance"), optional=_OPTIONAL, aliases=_ALIASES, line_column="line"
    )
    if not len(table):
        raise InputError(f"{path} has a header but no rows. Give a file with annotations.")
    _refuse_swallowed_rows(path, table)
    blank = pa.chunked_array([pa.repeat("", len(table))])
    cells = dict.fromkeys(_OPTIONAL, blank) | dict(zip(table.column_names, table.columns, strict=True))

    name = pack_names(cells["art_style"], cells["painting"])
    anchor = pack_names(cells["anchor_art_style"], cells["anchor_painting"])
    # The authors' preprocessed file has no anchors, and marks contrastive rows as "new".
    is_contrastive = pc.or_(pc.is_valid(anchor), pc.equal(pc.utf8_lower(cells["version"]), "new"))
    length = pc.utf8_length(pc.utf8_trim_whitespace(cells["utterance"]))
    columns = {
        "file": pa.DictionaryArray.from_arrays(pa.repeat(0, len(table)), [readable(str(path))]),
        "line": cells["line"],
        "name": name,
        "anchor": anchor,
        "emotion": map_distinct(cells["emotion"], _emotion_id, pa.int64()),
        "utterance": cells["utterance"],
        "source": pc.if_else(is_contrastive, CONTRASTIVE, ARTEMIS),
        "split": cells["split"],
        "problem": pc.coalesce(
            _where(pc.is_null(name), "The painting's name is empty. Fill it in."),
            map_distinct(cells["emotion"], _emotion_problem, pa.string()),
            _where(pc.equal(length, 0), "The caption is empty. Fill it in."),
            _where(
                pc.greater(length, MAX_CAPTION_CHARACTERS),
                f"The caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. Shorten it.",
            ),
        ),
    }
    if "utterance_spelled" in table.column_names:
        spelled = cells["utterance_spelled"]
        columns["utterance_spelled"] = pc.if_else(pc.equal(spelled, ""), None, spelled)
    return pa.table(columns)


def _where(condition: pa.ChunkedArray, problem: str) -> pa.ChunkedArray:
    return pc.if_else(condition, problem, pa.scalar(None, pa.string()))


def _emotion_id(text: str) -> int | None:
    return None if _emotion_problem(text) else EMOTIONS.index(parse_emotion(text))


def _emotion_problem(text: str) -> str | None:
    try:
        parse_emotion(text)
    except InputError as error:
        return str(error)
    return None


def _refuse_swallowed_rows(path: Path, table: pa.Table) -> None:
    """An unclosed quote that meets a stray one further down is valid CSV, with whole rows inside one caption."""
    lines = table["line"].filter(pc.match_substring_regex(table["utterance"], _SWALLOWED_ROW, ignore_case=True))
    if len(lines):
        raise InputError(f"{path}, line {lines[0]}: the caption runs on into the next rows. Close its quote.")


def _refuse_overlap(paths: Sequence[Path], tables: Sequence[pa.Table]) -> None:
    """The same annotations given twice, such as a raw file and its preprocessed copy, would double the votes."""
    if len(tables) == 1:
        return
    joined = (pc.binary_join_element_wise(each["name"], each["source"], each["utterance"], "\n") for each in tables)
    keys = [pc.unique(column).drop_null() for column in joined]
    for later in range(len(keys)):
        for earlier in range(later):
            fewer, more = sorted((keys[earlier], keys[later]), key=len)
            shared = pc.sum(pc.is_in(more, fewer), min_count=0).as_py()
            if shared > len(fewer) / 2:
                raise InputError(
                    f"{paths[later]} repeats {shared:,} annotations of {paths[earlier]}. Give only one of the two."
                )
