"""Filters, searches and pages the gallery's rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from artemis_hf.app.lazy import Lazy, Report
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError
from artemis_hf.languages import is_english
from artemis_hf.metrics.specificity import MULTILINGUAL_ENCODER, SENTENCE_ENCODER, load_sentence_encoder
from artemis_hf.storage import atomic_file, cache_dir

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
        self.rows, self.emotions, self.languages = rows, emotions, languages
        self.styles = sorted(pc.unique(rows["art_style"]).drop_null().to_pylist())
        self.paired = pc.is_valid(rows["anchor_id"]).to_numpy()
        self.searchable = rows["utterance"].null_count < len(rows)
        self._emotions = pc.index_in(rows["emotion"], pa.array(emotions.names)).to_numpy()
        self._meanings = Lazy("Reading the explanations", self._embed)

    def page(
        self, report: Report, emotion: str | None, style: str | None, pairs: bool, query: str, number: int
    ) -> Page:
        """A `number` past either end gives the nearest page."""
        if style is not None and style not in self.styles:
            raise InputError(f"Unknown style {style!r}. Choose from: {', '.join(self.styles)}.")
        of_style = np.ones(len(self.rows), bool)
        if style is not None:
            of_style = pc.equal(self.rows["art_style"], style).fill_null(False).to_numpy()
        wanted = of_style & (self.paired | (not pairs))
        if emotion is not None:
            wanted &= self._emotions == self.emotions.index(emotion)
        order, message = np.flatnonzero(wanted), None
        if query.strip():
            order = self._by_meaning(report, order[order < SEARCHED_ROWS], query)
            if len(self.rows) > SEARCHED_ROWS:
                message = f"The search reads a sample of {SEARCHED_ROWS:,} of the {len(self.rows):,} explanations."
        pages = max(1, -(-len(order) // PAGE_ROWS))
        number = min(max(number, 1), pages)
        shown = self.rows.take(pa.array(order[(number - 1) * PAGE_ROWS : number * PAGE_ROWS], pa.int64())).to_pylist()
        return Page(shown, number, pages, len(order), self._balance(of_style), message)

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

    def _by_meaning(self, report: Report, rows: np.ndarray, query: str) -> np.ndarray:
        if not self.searchable:
            raise InputError("These pictures have no explanations to search. Filter them by emotion instead.")
        if len(query) > MAX_QUERY:
            raise InputError(f"The search text is over {MAX_QUERY} characters. Shorten it.")
        encoder, vectors = self._meanings.get(report)
        similarities = vectors @ encoder.encode(query, normalize_embeddings=True, show_progress_bar=False)
        return rows[np.argsort(-similarities[rows], kind="stable")]

    def _embed(self) -> tuple[Any, np.ndarray]:
        texts = self.rows["utterance"][:SEARCHED_ROWS].to_pylist()
        english = all(is_english(texts, language) for language in [*self.languages] or [""])
        name = SENTENCE_ENCODER if english else MULTILINGUAL_ENCODER
        encoder: Any = load_sentence_encoder(name)
        file = cache_dir("demo") / f"{hashlib.sha256(repr([name, texts]).encode()).hexdigest()[:16]}.npy"
        try:
            return encoder, np.load(file)
        except (OSError, ValueError, EOFError):
            vectors = encoder.encode(texts, batch_size=128, normalize_embeddings=True, show_progress_bar=False)
        with atomic_file(file) as draft, draft.open("wb") as content:
            np.save(content, vectors)
        return encoder, vectors
