"""The one reader for files of captions, whether people or a model wrote them. It knows the columns' many names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.data.layouts import LIST_START, cell_list, read_cells
from artemis_hf.data.matching import Matcher
from artemis_hf.data.names import Name, pack_names
from artemis_hf.data.tables import distinct
from artemis_hf.errors import InputError

MAX_CAPTION_CHARACTERS = 10_000
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# In each list, the first name that a file has wins.
_FILE_COLUMNS = (
    *("painting", "painting_id", "image", "file_name", "filename", "file", "image_file", "image_name"),
    *("image_path", "file_path", "img", "img_path", "path"),
)
_ID_COLUMNS = ("image_id", "cocoid", "imgid", "img_id")
_PREDICTIONS = ("prediction", "predicted_caption", "generated_caption", "generated_text", "hypothesis", "pred")
_REFERENCES = ("reference", "ref", "ground_truth", "gt")
_CAPTIONS = ("utterance", "caption", "text", "explanation", "sentence", "raw", "comment")
_OTHERS = {
    "emotion": ("emotion", "grounding_emotion", "emotions"),
    "language": ("language", "lang"),
    "art_style": ("art_style", "style"),
    **{name: (name,) for name in ("anchor_art_style", "anchor_painting", "utterance_spelled", "split", "version")},
    **{name: (name,) for name in ("finished", "every_emotion", "pretrained_models")},  # as `evaluate` writes them
    "reference_emotions": ("reference_emotions",),
}
_SAMPLED_NAMES = 2000


class NameColumn(NamedTuple):
    """One way in which a file names its images."""

    column: str
    style: str | None

    def __str__(self) -> str:
        return f"`{self.style}` and `{self.column}`" if self.style else f"`{self.column}`"


@dataclass(frozen=True)
class CaptionTable:
    """One row per caption: `line`, `text` (null if there is none), the columns that name images, and `_OTHERS`.

    Of `_OTHERS`, those that the file lacks are absent. Predictions also have `references`, a list, if the file does.
    """

    path: Path
    rows: pa.Table
    unit: str
    """What `line` counts: a `line` or an `item`."""
    sources: dict[str, list[str]]
    """The file's columns that were read for `text`, `references` and each of `_OTHERS`."""

    def place(self, line: int) -> str:
        return f"{self.path}, {self.unit} {line}"

    def column(self, name: str) -> list[Any]:
        """None for an empty cell, and throughout if the file lacks the column."""
        cells = self.rows[name].to_pylist() if name in self.rows.column_names else [None] * len(self.rows)
        return [cell or None for cell in cells]

    @property
    def name_columns(self) -> list[NameColumn]:
        """The likeliest first. A bare `id` is often a row's number, so it serves only where nothing else does."""
        present = self.rows.column_names
        style = self.sources.get("art_style", [None])[0]
        columns = [name for name in (*_FILE_COLUMNS, *_ID_COLUMNS) if name in present] or {"id"}.intersection(present)
        styled = [NameColumn(name, style) for name in columns if style and name in _FILE_COLUMNS]
        return [*styled, *(NameColumn(name, None) for name in columns)]

    def packed_names(self, by: NameColumn) -> pa.ChunkedArray:
        """Each row's image, for `Name.unpack`; null where the cell is empty."""
        # An item of a JSON file that lacks the key may name its file under another.
        others = [each.column for each in self.name_columns if {each.column, by.column} <= set(_FILE_COLUMNS)]
        cells = pc.coalesce(*(self.rows[name] for name in (by.column, *others)), "")
        if by.column not in _FILE_COLUMNS:  # pandas writes the id 1 as 1.0
            cells = pc.replace_substring_regex(cells, r"^(\d+)\.0$", r"\1")
        return pack_names(self.rows["art_style"].fill_null("") if by.style else pa.repeat("", len(cells)), cells)

    def names(self, by: NameColumn) -> list[Name | None]:
        return [None if packed is None else Name.unpack(packed) for packed in self.packed_names(by).to_pylist()]

    def best_column(self, matcher: Matcher) -> NameColumn:
        """The column whose names the matcher finds most often. The style is set aside only if it finds none with it."""
        if not self.name_columns:
            raise InputError(f"{self.path} names no images. Add a column `image` or `painting_id`.")
        if len(self.name_columns) == 1:
            return self.name_columns[0]
        found = {by: self.share_found(by, matcher) for by in self.name_columns}
        styled = {by.column for by, share in found.items() if by.style and share}
        return max((by for by in found if by.style or by.column not in styled), key=found.__getitem__)

    def share_found(self, by: NameColumn, matcher: Matcher) -> float:
        """Of the rows, judged by a sample."""
        sample = self.packed_names(by).take(list(range(0, len(self.rows), 1 + len(self.rows) // _SAMPLED_NAMES)))
        names = {packed: Name.unpack(packed) for packed in distinct(sample)}
        found = matcher.match(names.values()).found
        return sum(names.get(packed) in found for packed in sample.to_pylist()) / len(sample)

    def describe(self, by: NameColumn | None) -> str:
        """Which columns were read as what."""
        roles = {
            "caption" if role == "text" else role: self.sources.get(role)
            for role in ("text", "references", "emotion", "language")
        }
        read = [f"{role} from {', '.join(f'`{name}`' for name in names)}" for role, names in roles.items() if names]
        return f"{self.path}: {'; '.join([f'image from {by}', *read] if by else read)}."


def read_captions(
    path: Path, *, predicted: bool = False, references: bool = False, required: Sequence[str] = ()
) -> CaptionTable:
    """Read people's captions, or with `predicted` a model's, which come one to a row.

    With `references`, columns of that name come before any captions. `required` may hold `image` and `emotion`.
    """
    table, cells = _read(path, [*required, "caption"])
    rows, sources, present = table.rows, table.sources, cells.column_names
    peoples = (*_REFERENCES, *_CAPTIONS) if references else (*_CAPTIONS, *_REFERENCES)
    kinds = (*_PREDICTIONS, *_CAPTIONS) if predicted else (*peoples, *_PREDICTIONS)
    if not (texts := _columns(present, kinds)):
        raise InputError(f"{path} has references, but no `prediction` or `caption`. Add the captions to score.")
    sources["text"] = texts
    beside = (*_REFERENCES, *_CAPTIONS) if _columns(texts, _PREDICTIONS) else _REFERENCES
    if predicted and (own := _columns(present, beside)):
        sources["references"] = own
        rows = rows.append_column("references", pa.array(_lists(cells, own), pa.list_(pa.string())))

    if predicted:
        rows = rows.append_column("text", pa.array(_predictions(table, cells), pa.string()))
    elif (
        len(texts) > 1
        or "reference_emotions" in sources
        or pc.any(pc.match_substring_regex(cells[texts[0]], LIST_START)).as_py()
    ):
        rows = _one_row_each(table, _lists(cells, texts))
    else:
        rows = rows.append_column("text", pc.if_else(pc.equal(cells[texts[0]], ""), None, cells[texts[0]]))
    return replace(table, rows=rows)


def read_names(path: Path, required: str) -> CaptionTable:
    """Read a table that says one thing about each image, such as its `split`, and has no captions."""
    return _read(path, ["image", required])[0]


def _read(path: Path, required: Sequence[str]) -> tuple[CaptionTable, pa.Table]:
    cells, unit = read_cells(path, required, _role)
    if not len(cells):
        raise InputError(f"{path} has a header but no rows, or holds no items. Give a file with at least one.")
    present = cells.column_names
    sources = {role: found[:1] for role, names in _OTHERS.items() if (found := [n for n in names if n in present])}
    rows = cells.select(["line", *(name for name in present if _role(name) == "image")])
    for role, (name,) in sources.items():
        rows = rows.append_column(role, cells[name])
    return CaptionTable(path, rows, unit, sources), cells


def reference_emotions(cell: str | None, references: int, place: str) -> list[str] | None:
    labels = None if cell is None else cell_list(cell)
    if cell is not None and (labels is None or len(labels) != references):
        raise InputError(f"{place}: the references' emotions must be a list with one emotion for each.")
    return labels


def unguarded(caption: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
    return caption[1:] if caption.startswith("'") and caption[1:].startswith(FORMULA_STARTS) else caption


@cache
def _role(column: str) -> str | None:
    if column in (*_FILE_COLUMNS, *_ID_COLUMNS, "id"):
        return "image"
    if _columns([column], (*_PREDICTIONS, *_REFERENCES, *_CAPTIONS)):
        return "caption"
    return next((role for role, names in _OTHERS.items() if column in names), None)


def _columns(present: Sequence[str], kinds: Sequence[str]) -> list[str]:
    """All the columns of the first kind that is there: `caption`, `captions`, `caption_2`, `caption.1`."""
    found = ([name for name in present if re.fullmatch(rf"{kind}s?([_.]?\d+)?", name)] for kind in kinds)
    return next(filter(None, found), [])


def _lists(cells: pa.Table, columns: Sequence[str]) -> list[list[str]]:
    """Each row's texts, from all the columns and from any lists in them."""

    def texts(cell: str) -> list[str]:
        listed = cell_list(cell)
        return [cell] if listed is None else listed

    rows = zip(*cells.select(columns).to_pydict().values(), strict=True)
    return [[text for cell in row if cell for text in texts(cell)] for row in rows]


def _predictions(table: CaptionTable, cells: pa.Table) -> list[str]:
    columns, found = table.sources["text"], []
    for line, first, texts in zip(table.column("line"), cells[columns[0]], _lists(cells, columns), strict=True):
        if len(texts) > 1:
            raise InputError(f"{table.place(line)} has {len(texts)} captions to score. Give each a row of its own.")
        if not texts and not first.is_valid:
            raise InputError(f"{table.place(line)} has no `{columns[0]}` that is text. Give one, even if it is empty.")
        found.append(unguarded(texts[0]) if texts else "")
    return found


def _one_row_each(table: CaptionTable, lists: list[list[str]]) -> pa.Table:
    """Beside several references, `emotion` is the one that a model was asked for, and not theirs."""
    are_references = bool(_columns(table.sources["text"], _REFERENCES))
    origins: list[int] = []
    texts: list[str | None] = []
    emotions: list[Any] = []
    given = zip(*map(table.column, ("line", "emotion", "reference_emotions")), lists, strict=True)
    for index, (line, emotion, listed, captions) in enumerate(given):
        if listed is None and emotion and cell_list(emotion):
            listed = emotion
        labels = reference_emotions(listed, len(captions), table.place(line))
        count = len(captions) or 1
        origins += [index] * count
        texts += captions or [None]
        emotions += labels or [None if are_references and count > 1 else emotion] * count
    rows = table.rows.select([name for name in table.rows.column_names if name != "emotion"]).take(origins)
    return rows.append_column("text", pa.array(texts, pa.string())).append_column(
        "emotion", pa.array(emotions, pa.string())
    )
