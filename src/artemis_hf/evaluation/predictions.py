"""The captions that any system wrote to a file, each joined to its references."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from artemis_hf.data.captions import MAX_CAPTION_CHARACTERS, CaptionTable, NameColumn, read_captions, reference_emotions
from artemis_hf.data.matching import Matcher
from artemis_hf.data.names import Name
from artemis_hf.errors import InputError
from artemis_hf.languages import language_code, same_language, select_language


@dataclass(frozen=True)
class Prediction:
    """Emotions and the language are as the files spell them."""

    place: str
    text: str
    image: str | None
    emotion: str | None
    language: str | None
    references: list[str]
    reference_emotions: list[str] | None


@dataclass(frozen=True)
class Predictions:
    items: list[Prediction]
    columns: list[str]
    """For each file, a sentence on which columns were read as what."""
    notes: list[str]


def read_predictions(path: Path, references: Path | None, language: str | None = None) -> Predictions:
    """With `references`, those are looked up by the image, or line by line when neither file names images."""
    table = read_captions(path, predicted=True)
    if references is None:
        by = next(iter(table.name_columns), None)
        read = Predictions(_items(table, by, language), [table.describe(by)], [])
    else:
        read = _joined(table, read_captions(references, references=True), language)
    for item in read.items:
        if not item.references:
            raise InputError(f"{item.place} has no `references`. Add some, or give their file with --references.")
        if max(map(len, (item.text, *item.references))) > MAX_CAPTION_CHARACTERS:
            raise InputError(
                f"{item.place}: a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters. Shorten it."
            )
    # References that stand beside their captions say what an item is, and per-caption protocols repeat items.
    items, notes = _check_repeats(read.items, drop=references is not None)
    return Predictions(items, read.columns, read.notes + notes)


def _items(table: CaptionTable, by: NameColumn | None, language: str | None) -> list[Prediction]:
    """Those in the language, if one is given."""
    images = [name and name.id for name in table.names(by)] if by else [None] * len(table.rows)
    cells = zip(
        *map(table.column, ("line", "text", "emotion", "language", "references", "reference_emotions")),
        images,
        strict=True,
    )
    items = []
    for line, text, emotion, own_language, references, labels, image in cells:
        place, references = table.place(line), references or []
        labels = reference_emotions(labels, len(references), place) if references else None
        items.append(Prediction(place, text or "", image, emotion, own_language or language, references, labels))
    if language is None:
        return items
    spellings = select_language(language, (item.language or language for item in items), table.path)
    return [item for item in items if item.language in spellings]


def _joined(table: CaptionTable, known: CaptionTable, language: str | None) -> Predictions:
    lines, texts, emotions, languages = map(known.column, ("line", "text", "emotion", "language"))
    if not table.name_columns and not known.name_columns:
        ours, theirs, keys = None, None, list(map(str, lines))
        order = list(dict.fromkeys(keys))
        if len(order) != len(table.rows):
            raise InputError(
                f"{known.path} has {len(order):,} items for {len(table.rows):,} captions. Give both an `image_id`."
            )
        paired = dict(zip(map(table.place, table.column("line")), order, strict=True))
        items = [replace(item, image=paired[item.place]) for item in _items(table, None, language)]
        notes = ["Neither file names its images, so captions and references are paired line by line."]
    else:
        ours, theirs = _best_columns(table, known)
        keys = _ids(known, theirs)
        items, notes = _matched(_items(table, ours, language), Matcher(keys), known.path)
        if "id" in (ours.column, theirs.column):
            notes.append("Items are matched by `id`. If that only numbers the rows, add an `image_id` to both files.")

    rows = defaultdict(list)
    for row, (key, text) in enumerate(zip(keys, texts, strict=True)):
        if text is not None:
            rows[key].append(row)
    joined, mixed = [], set()
    for item in items:
        own = [
            row
            for row in rows[item.image or ""]
            if not (item.language and languages[row]) or same_language(item.language, languages[row])
        ]
        if not own:
            wanted = f" in {item.language}" if item.language else ""
            raise InputError(f"{item.place}: {known.path} has no references{wanted} for {item.image!r}. Add some.")
        present = {language_code(languages[row]): languages[row] for row in own if languages[row]}
        if not item.language and len(present) > 1:
            mixed |= set(present.values())
        labels = [emotions[row] for row in own]
        spoken = item.language or (next(iter(present)) if len(present) == 1 else None)
        joined.append(
            replace(
                item,
                references=[texts[row] for row in own],
                reference_emotions=labels if all(labels) else None,
                language=spoken,
            )
        )
    if mixed:
        notes.append(
            f"The references mix languages ({', '.join(sorted(mixed))}), and captions that name none are scored "
            "against all. Give --language."
        )
    return Predictions(joined, [table.describe(ours), known.describe(theirs)], notes)


def _best_columns(table: CaptionTable, known: CaptionTable) -> tuple[NameColumn, NameColumn]:
    """The pair by which most captions find their image. Among equals, a column that both files have."""
    shares = {}
    paintings: dict[str, int] = {}
    for theirs in known.name_columns or [known.best_column(Matcher([]))]:
        ids = {name.id for name in known.names(theirs) if name}
        # Not without the styles if that would pool the references of two paintings of one name.
        if len(ids) >= paintings.setdefault(theirs.column, len(ids)):
            ours = table.best_column(matcher := Matcher(sorted(ids)))
            shares[ours, theirs] = (table.share_found(ours, matcher), ours.column == theirs.column)
    return max(shares, key=shares.__getitem__)


def _ids(table: CaptionTable, by: NameColumn) -> list[str]:
    names = table.names(by)
    if None in names:
        raise InputError(f"{table.place(table.column('line')[names.index(None)])} has no {by}. Give every item one.")
    return [name.id for name in names if name]


def _matched(items: Sequence[Prediction], matcher: Matcher, path: Path) -> tuple[list[Prediction], list[str]]:
    names = [Name.of("", item.image or "") for item in items]
    matches = matcher.match(names)
    for item, name in zip(items, names, strict=True):
        if name not in matches.found:
            raise InputError(
                f"{item.place}: {path} has no references for the image {name.id!r}. {matches.problems[name]}"
            )
    return [replace(item, image=matches.found[name]) for item, name in zip(items, names, strict=True)], matches.notes


def _check_repeats(items: list[Prediction], drop: bool) -> tuple[list[Prediction], list[str]]:
    """Names the items that come again. With `drop`, one that repeats its caption too is scored once."""
    texts: dict[tuple[str | None, ...], set[str]] = defaultdict(set)
    kept: list[Prediction] = []
    copies: list[Prediction] = []
    rivals: list[Prediction] = []
    for item in items:
        seen = texts[item.image, item.emotion, item.language]
        is_copy = drop and item.text in seen
        if seen and item.image:
            (copies if is_copy else rivals).append(item)
        if not is_copy:
            kept.append(item)
        seen.add(item.text)
    outcomes = {
        "They repeat its caption too, and are left out.": copies,
        "Each is scored as an item of its own.": rivals,
    }
    return kept, [
        f"Results that repeat an image: {len(again):,}, such as {again[0].image!r} at {again[0].place}. {outcome}"
        for outcome, again in outcomes.items()
        if again
    ]
