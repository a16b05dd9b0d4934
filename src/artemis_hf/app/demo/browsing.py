"""Filters, searches and pages the gallery's rows."""

import hashlib
import threading
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.app.demo.lazy import Lazy, in_turn
from artemis_hf.cache import cache_dir
from artemis_hf.data.names import ungarbled
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.languages import is_english
from artemis_hf.metrics.specificity import MULTILINGUAL_ENCODER, SENTENCE_ENCODER, load_sentence_encoder
from artemis_hf.storage import atomic_file

PAGE_ROWS, SEARCHED_ROWS, MAX_QUERY = 12, 30_000, 500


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
        self.rows, self.emotions = rows, emotions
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
        """A `number` past either end gives the nearest page. With `distinct`, a painting or a pair has one row."""
        if max(len(query), len(title)) > MAX_QUERY:
            raise InputError(f"The search text is over {MAX_QUERY} characters. Shorten it.")
        if style is not None and style not in self.styles:
            raise InputError(f"Unknown style {style!r}. Choose from: {', '.join(self.styles)}.")
        of_style = np.ones(len(self.rows), bool)
        if style is not None:
            of_style = pc.equal(self.rows["art_style"], style).fill_null(False).to_numpy()
        wanted = of_style & (self.paired | (not pairs))
        if emotion is not None:
            wanted &= self._emotions == self.emotions.index(emotion)
        if title.strip():
            wanted &= self._named(title)
        order, message = np.flatnonzero(wanted), None
        if query.strip():
            order = self._by_meaning(order[order < SEARCHED_ROWS], query)
            if len(self.rows) > SEARCHED_ROWS:
                message = f"The search reads a sample of {SEARCHED_ROWS:,} of the {len(self.rows):,} explanations."
        if distinct:
            order = self._first_of_each(order, pairs)
        pages = max(1, -(-len(order) // size))
        number = min(max(number, 1), pages)
        shown = self.rows.take(pa.array(order[(number - 1) * size : number * size], pa.int64())).to_pylist()
        return Page(shown, number, pages, len(order), self._balance(of_style), message)

    def _named(self, title: str) -> np.ndarray:
        words = _plain(title).split()
        fits = np.array([all(word in name for word in words) for name in self._plain_names])
        return fits[self._paintings.indices.to_numpy()]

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
    def _plain_names(self) -> list[str]:
        return [_plain(ungarbled(name)) for name in self._paintings.dictionary.to_pylist()]

    def _balance(self, of_style: np.ndarray) -> dict[str, dict[str, int]]:
        groups = {"All": of_style}
        if (of_style & self.paired).any():
            groups = {"First round": of_style & ~self.paired, "Contrastive": of_style & self.paired} | groups
        counts = {
            name: np.bincount(self._emotions[mask], minlength=len(self.emotions)) for name, mask in groups.items()
        }
        return {
            name: dict(zip(self.emotions, each.tolist(), strict=True)) for name, each in counts.items() if each.any()
        }

    def _by_meaning(self, rows: np.ndarray, query: str) -> np.ndarray:
        if not self.searchable:
            raise InputError("These pictures have no explanations to search. Filter them by emotion instead.")
        encoder, vectors = self.meanings.get()
        with self._searching:
            similarities = vectors @ encoder.encode(query, normalize_embeddings=True, show_progress_bar=False)
        return rows[np.argsort(-similarities[rows], kind="stable")]


def _plain(text: str) -> str:
    """Without case or accents, so that "bocklin" finds Böcklin."""
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))


def _embed(name: str, texts: list[str]) -> tuple[Any, np.ndarray]:
    encoder: Any = in_turn(load_sentence_encoder, name)()
    file = cache_dir("demo") / f"{hashlib.sha256(repr([name, texts]).encode()).hexdigest()[:16]}.npy"
    try:
        return encoder, np.load(file)
    except (OSError, ValueError, EOFError):
        vectors = encoder.encode(texts, batch_size=128, normalize_embeddings=True, show_progress_bar=False)
    with atomic_file(file) as draft, draft.open("wb") as content:
        np.save(content, vectors)
    return encoder, vectors
