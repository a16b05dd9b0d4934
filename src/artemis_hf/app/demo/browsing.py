"""Labels, filters, searches and pages the gallery's rows."""

import re
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.app.demo.lazy import Lazy, in_turn
from artemis_hf.data.names import ungarbled
from artemis_hf.emotions import ARTEMIS_EMOTIONS, OPPOSITE, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.languages import is_english
from artemis_hf.metrics.specificity import MULTILINGUAL_ENCODER, SENTENCE_ENCODER, SentenceModel

PAGE_ROWS, SEARCHED_ROWS, MAX_QUERY = 12, 30_000, 500
_SMALL_WORDS = {"a", "an", "and", "at", "by", "de", "for", "from", "in", "of", "on", "the", "to", "van", "with"}
_ROMAN_NUMERAL = re.compile("x{0,3}(ix|iv|v?i{0,3})")


class Label(NamedTuple):
    title: str
    artist: str | None = None

    def __str__(self) -> str:
        return f"{self.title}, by {self.artist}" if self.artist else self.title


def label(painting_id: str) -> Label:
    """From WikiArt's `Style/first-last_some-title` and the synthetic gallery's names. Other ids stay as they are."""
    if found := re.fullmatch(r"Synthetic_\w+/(\w+)-(\w+)_([a-z]+)-\d+", painting_id):
        return Label(f"{found[1].capitalize()} {found[2]} with {found[3].replace('storm', 'lightning')}")
    if found := re.fullmatch(r"[A-Z]\w+/([^_/]+)_([^/]+)", ungarbled(painting_id)):
        title = re.sub(r"(?<=\w) (1\d{3}|20\d\d)$", r", \1", _capitalized(found[2]))
        # WikiArt writes an apostrophe as a hyphen.
        title = re.sub(r"(?<=\w\w) S\b|(?<=\wn) T\b", lambda ending: f"'{ending[0][1].lower()}", title)
        return Label(re.sub(r"\b([LD]) (?=[AEÉHIOU]\w)", r"\1'", title), _capitalized(found[1]))
    return Label(painting_id)


def _capitalized(slug: str) -> str:
    words = [word.upper() if _ROMAN_NUMERAL.fullmatch(word) else word.capitalize() for word in slug.split("-")]
    return " ".join([words[0], *(word.lower() if word.lower() in _SMALL_WORDS else word for word in words[1:])])


@dataclass(frozen=True)
class Page:
    rows: list[dict[str, Any]]
    number: int
    pages: int
    total: int
    balance: dict[str, dict[str, int]]
    """For the rows of the chosen style, each emotion's count: of all, and where there are pairs, of each kind."""
    message: str | None


class Browser:
    def __init__(self, rows: pa.Table, emotions: EmotionSet = ARTEMIS_EMOTIONS, languages: Sequence[str] = ()) -> None:
        """An index's `rows` have one emotion for each painting, and its `votes`. In a dataset, a row is a vote."""
        self._counted = rows["votes"].to_numpy() if "votes" in rows.column_names else None
        self.rows, self.emotions = rows.select([name for name in rows.column_names if name != "votes"]), emotions
        self.styles = sorted(pc.unique(rows["art_style"]).drop_null().to_pylist())
        self.paired = pc.is_valid(rows["anchor_id"]).to_numpy()
        self.searchable = rows["utterance"].null_count < len(rows)
        self._emotions = pc.index_in(rows["emotion"], pa.array(emotions.names)).to_numpy()
        self._searching = threading.Lock()
        first = rows["utterance"][:SEARCHED_ROWS].to_pylist() if self.searchable else []
        english = all(is_english(first, language) for language in [*languages] or [""])
        name = SENTENCE_ENCODER if english else MULTILINGUAL_ENCODER
        self.meanings = Lazy("Reading the explanations", lambda: _embed(name, first), name)

    def page(
        self,
        emotion: str | None,
        style: str | None,
        pairs: bool,
        query: str,
        number: int,
        *,
        title: str = "",
        distinct: bool = False,
        size: int = PAGE_ROWS,
    ) -> Page:
        """A `number` past either end gives the nearest page.

        With `distinct`, a painting or a pair has one row, and the most voted for `emotion` come first. A pair then
        fits a filter if either of its paintings does.
        """
        if max(len(query), len(title)) > MAX_QUERY:
            raise InputError(f"The search text is over {MAX_QUERY} characters. Shorten it.")
        if style is not None and style not in self.styles:
            raise InputError(f"Unknown style {style!r}. Choose from: {', '.join(self.styles)}.")
        rows = np.flatnonzero(self.paired | (not pairs))
        # [1 or 2, rows]: the rows that are shown for each
        shown = np.stack([rows, self._anchor_rows[rows]] if pairs and distinct else [rows])
        of_style = np.ones(len(self.rows), bool)
        if style is not None:
            of_style = pc.equal(self.rows["art_style"], style).fill_null(False).to_numpy()
        wanted, ranks, message = of_style[shown].any(0), np.zeros(len(rows)), None
        if emotion is not None:
            felt = self._emotions[shown] == self.emotions.index(emotion)
            wanted &= felt.any(0)
            if distinct:
                ranks = (self._votes[shown] * felt).max(0)
        if title.strip():
            wanted &= self._named(title, ["painting_id", "anchor_id"] if pairs else ["painting_id"])[rows]
        if query.strip():
            ranks = self._similarities(query)[shown].max(0)
            wanted &= np.isfinite(ranks)
            if len(self.rows) > SEARCHED_ROWS:
                message = f"The search reads a sample of {SEARCHED_ROWS:,} of the {len(self.rows):,} explanations."
        order = rows[wanted][np.argsort(-ranks[wanted], kind="stable")]
        if distinct:
            order = self._first_of_each(order, pairs)
        pages = max(1, -(-len(order) // size))
        number = min(max(number, 1), pages)
        taken = self.rows.take(pa.array(order[(number - 1) * size : number * size], pa.int64())).to_pylist()
        return Page(taken, number, pages, len(order), self._balance(of_style), message)

    def anchor_row(self, pair: dict[str, Any]) -> dict[str, Any] | None:
        """The annotation that is shown for a pair's first painting, if that has any."""
        anchor = pc.index(self._paintings.dictionary, pair["anchor_id"]).as_py()
        reactions = self._reactions[self.emotions.sentiment(pair["emotion"])]
        return None if anchor < 0 else self.rows.slice(reactions[anchor], 1).to_pylist()[0]

    @cached_property
    def _reactions(self) -> dict[str, np.ndarray]:
        """By a pick's sentiment, each painting's row to set against it: opposite, of the first round, most voted."""
        paintings, reactions = self._paintings.indices.to_numpy(), {}
        for side in set(self.emotions.sentiments):
            order = np.lexsort((-self._votes, self.paired, self._sides != OPPOSITE.get(side, ""), paintings))
            reactions[side] = order[np.unique(paintings[order], return_index=True)[1]]
        return reactions

    @cached_property
    def _anchor_rows(self) -> np.ndarray:
        """For each row, its `anchor_row`, or itself if it has none."""
        anchors = pc.index_in(self.rows["anchor_id"], self._paintings.dictionary).fill_null(-1).to_numpy()
        rows = np.arange(len(self.rows))
        for side, reactions in self._reactions.items():
            picks = (self._sides == side) & (anchors >= 0)
            rows[picks] = reactions[anchors[picks]]
        return rows

    @cached_property
    def _sides(self) -> np.ndarray:
        return np.array(self.emotions.sentiments)[self._emotions]

    @cached_property
    def _votes(self) -> np.ndarray:
        """For each row, how many people chose its emotion for its painting."""
        choices = self._paintings.indices.to_numpy() * len(self.emotions) + self._emotions
        return np.bincount(choices)[choices] if self._counted is None else self._counted

    def _named(self, title: str, columns: list[str]) -> np.ndarray:
        words = _plain(title).split()
        fitting = [painting for painting, name in self._plain_names.items() if all(word in name for word in words)]
        return np.any([pc.is_in(self.rows[name], pa.array(fitting, pa.string())).to_numpy() for name in columns], 0)

    def _first_of_each(self, order: np.ndarray, pairs: bool) -> np.ndarray:
        keys = self._paintings.indices.to_numpy().astype(np.int64)
        if pairs:
            anchors = self.rows["anchor_id"].combine_chunks().dictionary_encode().indices.fill_null(0)
            keys = keys * len(self.rows) + anchors.to_numpy()
        return order[np.sort(np.unique(keys[order], return_index=True)[1])]

    @cached_property
    def _paintings(self) -> pa.DictionaryArray:
        return self.rows["painting_id"].combine_chunks().dictionary_encode()

    @cached_property
    def _plain_names(self) -> dict[str, str]:
        """By id, a painting's label and its id, since a visitor may type either."""
        ids = {*self._paintings.dictionary.to_pylist(), *pc.unique(self.rows["anchor_id"]).drop_null().to_pylist()}
        return {name: _plain(f"{label(name)} {ungarbled(name)}") for name in ids}

    def _balance(self, of_style: np.ndarray) -> dict[str, dict[str, int]]:
        groups = {"All": of_style}
        if (of_style & self.paired).any():
            groups = {"First round": of_style & ~self.paired, "Contrastive": of_style & self.paired} | groups
        balance = {}
        for name, rows in groups.items():
            if rows.any():
                counts = np.bincount(self._emotions[rows], minlength=len(self.emotions))
                balance[name] = dict(zip(self.emotions, counts.tolist(), strict=True))
        return balance

    def _similarities(self, query: str) -> np.ndarray:
        """For each row. Those beyond the searched ones get minus infinity."""
        if not self.searchable:
            raise InputError("These pictures have no explanations to search. Filter them by emotion instead.")
        encoder, vectors = self.meanings.get()
        with self._searching:
            similarities = vectors @ encoder.encode(query, show_progress_bar=False)
        return np.pad(similarities, (0, len(self.rows) - len(vectors)), constant_values=-np.inf)


def _plain(text: str) -> str:
    """Without case, accents or punctuation, so that "bocklin," finds Böcklin."""
    letters = (char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))
    return "".join(" " if unicodedata.category(char).startswith("P") else char for char in letters)


def _embed(name: str, texts: list[str]) -> tuple[Any, np.ndarray]:
    sentences = in_turn(SentenceModel, name)()
    vectors = sentences.encode(texts)
    # The bare model reads the queries, which do not belong in the cache.
    return sentences.model, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
