"""Read annotation files of every release, and anyone's own, into one table, and mark the rows that are unusable."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.captions import MAX_CAPTION_CHARACTERS, CaptionTable, NameColumn, read_captions
from artemis_hf.data.matching import Matcher
from artemis_hf.data.names import pack_names, readable
from artemis_hf.data.tables import distinct, map_distinct
from artemis_hf.emotions import EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.languages import select_language

ARTEMIS, CONTRASTIVE = "artemis", "contrastive"

_OPTIONAL = ("anchor_art_style", "anchor_painting", "split", "version")
_NO_VALUE = pa.array(["", "nan", "none", "null", "na", "n/a", "<na>"])


def read_annotations(paths: Sequence[Path], images: Matcher, emotions: EmotionSet) -> tuple[pa.Table, list[str]]:
    """Every row of the files, and notes on how their columns were read.

    Columns: `file`, `line`, `name` and `anchor` (packed names), `emotion` (its id), `utterance`, `source`, `split`
    (as written), `problem` (null if the row is usable), and `utterance_spelled` and `language` if any file has them.
    """
    if not paths:
        raise InputError("No annotation file was given. Give the ArtEmis CSV, Contrastive.csv, or your own.")
    tables, notes = [], []
    for path in paths:
        captions = read_captions(path, required=("image", "emotion"))
        by = captions.best_column(images)
        _refuse_swallowed_rows(captions, emotions)
        tables.append(_annotations(captions, by, emotions))
        if by != NameColumn("painting", "art_style") or captions.sources["text"] != ["utterance"]:
            notes.append(readable(captions.describe(by)))
    _refuse_overlap(paths, tables)
    return pa.concat_tables(tables, promote_options="default"), notes


def in_language(rows: pa.Table, language: str) -> pa.Table:
    """The rows of that language. Where no row says what its language is, all are taken to be in this one."""
    if "language" not in rows.column_names:
        return rows.append_column("language", pa.repeat(language, len(rows)))
    spellings = select_language(language, distinct(rows["language"]), rows["file"][0])
    unsaid = pc.is_null(rows["language"])
    problem = pc.coalesce(rows["problem"], _where(unsaid, "The row has no language. Fill it in."))
    rows = rows.set_column(rows.column_names.index("problem"), "problem", problem)
    return rows.filter(pc.or_(unsaid, pc.is_in(rows["language"], pa.array(spellings))))


def _annotations(captions: CaptionTable, by: NameColumn, emotions: EmotionSet) -> pa.Table:
    table = captions.rows
    blank = pa.chunked_array([pa.repeat("", len(table))])
    cells = dict.fromkeys(_OPTIONAL, blank) | {
        name: table[name].fill_null("") for name in table.column_names if table[name].type == pa.string()
    }

    def emotion_id(label: str) -> int | None:
        with suppress(InputError):
            return emotions.index(label)
        return None

    def unknown_emotion(label: str) -> str | None:
        problem = f"Unknown emotion {label!r}. Use one of {', '.join(emotions)}, or list yours with --emotions."
        return problem if emotion_id(label) is None else None

    name = captions.packed_names(by)
    # The authors' combined file has the text `nan` for the anchor of a v1 row.
    unanchored = pc.and_(
        *(pc.is_in(pc.utf8_lower(cells[f"anchor_{part}"]), _NO_VALUE) for part in ("art_style", "painting"))
    )
    anchor = pc.if_else(unanchored, None, pack_names(cells["anchor_art_style"], cells["anchor_painting"]))
    # Their preprocessed file has no anchors, and marks contrastive rows as "new".
    is_contrastive = pc.or_(pc.is_valid(anchor), pc.equal(pc.utf8_lower(cells["version"]), "new"))
    length = pc.utf8_length(pc.utf8_trim_whitespace(cells["text"]))
    columns = {
        "file": pa.DictionaryArray.from_arrays(pa.repeat(0, len(table)), [readable(str(captions.path))]),
        "line": table["line"],
        "name": name,
        "anchor": anchor,
        "emotion": map_distinct(cells["emotion"], emotion_id, pa.int64()),
        "utterance": cells["text"],
        "source": pc.if_else(is_contrastive, CONTRASTIVE, ARTEMIS),
        "split": cells["split"],
        "problem": pc.coalesce(
            _where(pc.is_null(name), "The painting's name is empty. Fill it in."),
            map_distinct(cells["emotion"], unknown_emotion, pa.string()),
            _where(pc.equal(length, 0), "The caption is empty. Fill it in."),
            _where(
                pc.greater(length, MAX_CAPTION_CHARACTERS),
                f"The caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. Shorten it.",
            ),
        ),
    }
    for column in ("utterance_spelled", "language"):
        if column in cells and (column != "language" or any(distinct(cells[column]))):
            columns[column] = pc.if_else(pc.equal(cells[column], ""), None, cells[column])
    return pa.table(columns)


def _where(condition: pa.ChunkedArray, problem: str) -> pa.ChunkedArray:
    return pc.if_else(condition, problem, pa.scalar(None, pa.string()))


def _refuse_swallowed_rows(captions: CaptionTable, emotions: EmotionSet) -> None:
    """An unclosed quote that meets a stray one further down is valid CSV, with whole rows inside one caption."""
    labels = "|".join("[ _-]?".join(map(re.escape, re.split(r"[\s_-]+", name))) for name in emotions)
    # Below a line break in a caption: an emotion that stands as a cell of its own.
    swallows = pc.match_substring_regex(captions.rows["text"], rf"\n(.*[,;\t])?({labels})[,;\t]\S", ignore_case=True)
    if lines := captions.rows["line"].filter(swallows).to_pylist():
        raise InputError(f"{captions.place(lines[0])}: the caption runs on into the next rows. Close its quote.")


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
