"""What the page shows at each address. A view is drawn at once, and its slow parts follow as the models answer."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import gradio as gr

from artemis_hf.app.demo.address import Address
from artemis_hf.app.demo.browsing import Page
from artemis_hf.app.demo.gallery import INDEXED_PAINTINGS
from artemis_hf.app.demo.lazy import Progress
from artemis_hf.app.demo.markup import file_url, render
from artemis_hf.app.demo.pictures import Picture
from artemis_hf.app.demo.state import OPPOSITES, DemoState
from artemis_hf.emotions import BIAS_THRESHOLD, OPPOSITE, leaning
from artemis_hf.errors import InputError
from artemis_hf.reports.pages import thumbnail

logger = logging.getLogger(__name__)

_SHOWN_SIDE, _ONWARD = 1200, 6
_PAGE_SIZES = {"collection": 24, "pairs": 8}

Task = tuple[str, Iterator[Progress]]
"""The part of the page that waits for it, and its steps."""


class View:
    """A template with the macros `title`, `page`, and one for each of `parts`."""

    parts: tuple[str, ...] = ()

    def __init__(self, state: DemoState, address: Address, template: str, problem: str | None = None) -> None:
        self.state, self.address, self.template, self.problem = state, address, template, problem
        self.waiting: dict[str, Progress] = {}
        self.failures: dict[str, str] = {}

    def tasks(self) -> Iterator[Task]:
        """What is still to be done. A later task may depend on an earlier one's result."""
        return iter(())

    def draw(self, macro: str) -> str:
        return render(self.template, macro, view=self, address=self.address, gallery=self.state.gallery)

    def work(self) -> Iterator[None]:
        """Does the tasks, and pauses whenever there may be something new to draw. One that fails stops no other."""
        for part, steps in self.tasks():
            try:
                for self.waiting[part] in steps:
                    yield
            except InputError as error:
                self.failures[part] = str(error)
            except gr.Error as error:  # such as a Space's quota
                self.failures[part] = error.message
            except Exception:
                logger.exception(f"The demo failed at {self.address}")
                self.failures[part] = "Something went wrong on the server. Its log has the cause."
            self.waiting.pop(part, None)


@dataclass(frozen=True)
class Card:
    painting_id: str
    image: Path | None
    emotion: str | None
    reason: str | None
    predicted: bool = False
    paired: bool = False


class PictureView(View):
    """One picture: the speakers' explanations, people's, and its opposites."""

    parts = ("explanations", "explanations_status", "feelings", "opposites")

    def __init__(self, state: DemoState, address: Address) -> None:
        super().__init__(state, address, "picture")
        gallery = state.gallery
        if address.upload:
            self.picture = state.uploads.named(address.upload)
        else:
            self.picture = Picture.of(gallery.painting(address.painting) if address.painting else gallery.opening())
        self.painting, self.found = self.picture.painting, state.findings(self.picture.sha256)
        synthetic, speakers = state.is_synthetic(self.picture), state.speakers
        self.able = speakers.able(synthetic)
        wanted = [name for name in address.model if name in speakers.entries] or list(speakers.entries)[:1]
        self.entries = speakers.choose(wanted, synthetic)[0]
        self.left_out = [speakers.entries[name] for name in wanted if speakers.entries[name] not in self.able]
        self.unknown = [name for name in address.model if name not in speakers.entries]
        self.written = gallery.rows_with("painting_id", self.painting.id) if self.painting else []
        self.onward = gallery.after(self.painting, _ONWARD)
        self.searched = INDEXED_PAINTINGS if gallery.partly_indexed else None

    def tasks(self) -> Iterator[Task]:
        if self.painting and self.state.gallery.index.ready:  # it is quick, and a speaker may not be
            yield from self._search()
        for entry in self.entries:
            if entry.name not in self.found.words:
                yield "explanations", self.state.explain(self.picture, entry, self.found)
        if self.painting is None and self.found.chances is None:
            yield "feelings", self.state.feel(self.picture, self.found)
        if "opposites" not in self.failures:
            yield from self._search()

    def _search(self) -> Iterator[Task]:
        if self.sentiment and self.sentiment not in self.found.opposites:
            yield "opposites", self.state.search_opposites(self.picture, self.sentiment, self.found)

    @property
    def image(self) -> str:
        """An upload is shown as it was read: upright, and in a format that every browser knows."""
        return file_url(self.painting.file) if self.painting else thumbnail(self.picture.image, _SHOWN_SIDE)

    @property
    def emotions(self) -> list[str | None]:
        """The rows of the table. None stands for the one sentence of a speaker that takes no emotion."""
        return list(dict.fromkeys(emotion for entry in self.entries for emotion in entry.asked))

    @property
    def sentiments(self) -> dict[str, str]:
        return {name: side for entry in self.entries for name, side in entry.emotions.as_dict().items()}

    @cached_property
    def votes(self) -> dict[str, int]:
        """The emotions that people chose, the commonest first."""
        counts = zip(self.state.gallery.emotions, (self.painting and self.painting.votes) or (), strict=False)
        return {name: count for name, count in sorted(counts, key=lambda pair: -pair[1]) if count}

    @property
    def quotes(self) -> list[dict[str, Any]]:
        """What people wrote: first a reason for each emotion, the commonest first, and then the others."""
        groups = [[row for row in self.written if row["emotion"] == name and row["utterance"]] for name in self.votes]
        return [row for turn in zip_longest(*groups) for row in turn if row]

    @property
    def has_shades(self) -> bool:
        return any(entry.speaker.ready and entry.speaker.get().has_attention for entry in self.entries)

    @property
    def sentiment(self) -> str | None:
        """The side that the picture is taken to be on: the visitor's choice, else people's, else a prediction."""
        if self.address.feels in OPPOSITE:
            return self.address.feels
        score = self.painting.score if self.painting else self.found.score
        return None if score is None else "negative" if score < 0 else "positive"

    @property
    def mixed(self) -> bool:
        return bool(self.votes and self.painting and leaning(self.painting.score, BIAS_THRESHOLD) == "neither")

    @property
    def opposites(self) -> list[Card]:
        """Those that annotators paired it with come first, and need no index."""
        if self.sentiment is None:
            return []
        emotions = self.state.gallery.emotions.with_sentiment(OPPOSITE[self.sentiment])
        cards = [card for card in self._paired if card.emotion in emotions]
        for match in self.found.opposites.get(self.sentiment, ()):
            cards.append(Card(match.painting_id, Path(match.image), match.emotion, match.explanation, match.predicted))
        first: dict[str, Card] = {}
        for card in cards:
            first.setdefault(card.painting_id, card)
        return list(first.values())[:OPPOSITES]

    @cached_property
    def _paired(self) -> list[Card]:
        if self.painting is None:
            return []
        picks = [_card(self.state, row, True) for row in self.state.gallery.rows_with("anchor_id", self.painting.id)]
        anchors = {row["anchor_id"]: row for row in self.written if row["anchor_image_file_name"]}
        cards = picks + [_anchor_card(self.state, row) for row in list(anchors.values())[:OPPOSITES]]
        return [card for card in cards if card.painting_id != self.painting.id]


class CollectionView(View):
    """The paintings, or the contrastive pairs, filtered and searched."""

    parts = ("results",)

    def __init__(self, state: DemoState, address: Address) -> None:
        super().__init__(state, address, "collection")
        self.browser, self.of_pairs = state.browser, address.room == "pairs"

    @property
    def ready(self) -> bool:
        return self.browser.meanings.ready or not (self.address.search.strip() and self.browser.searchable)

    def tasks(self) -> Iterator[Task]:
        if not self.ready:
            yield "results", self.browser.meanings.loading()

    @cached_property
    def page(self) -> Page | str:
        """The page of rows, or why there is none."""
        at = self.address
        filters = (at.emotion or None, at.style or None, self.of_pairs, at.search)
        try:
            return self.browser.page(*filters, at.page, title=at.title, distinct=True, size=_PAGE_SIZES[at.room])
        except InputError as error:
            return str(error)

    def shares(self, counts: dict[str, int]) -> dict[str, float]:
        """Of each sentiment."""
        emotions, total = self.state.gallery.emotions, sum(counts.values())
        return {side: sum(counts[name] for name in emotions.with_sentiment(side)) / total for side in OPPOSITE}

    def card(self, row: dict[str, Any]) -> Card:
        return _card(self.state, row, False)

    def anchor_card(self, row: dict[str, Any]) -> Card:
        return _anchor_card(self.state, row)


def view_at(state: DemoState, address: Address) -> View:
    if address.room in _PAGE_SIZES:
        return CollectionView(state, address)
    if address.room in ("about", "yours"):
        return View(state, address, address.room)
    try:
        return PictureView(state, address)
    except InputError as error:
        return View(state, address, "yours" if address.upload else "missing", str(error))


def _card(state: DemoState, row: dict[str, Any], paired: bool) -> Card:
    image, predicted = state.gallery.folder / row["file_name"], state.gallery.predicted_by is not None
    return Card(row["painting_id"], image, row["emotion"], row["utterance"], predicted, paired)


def _anchor_card(state: DemoState, row: dict[str, Any]) -> Card:
    image = (name := row["anchor_image_file_name"]) and state.gallery.folder / name
    return Card(row["anchor_id"], image, *state.gallery.anchor_reaction(row), paired=True)
