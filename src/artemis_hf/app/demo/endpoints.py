"""The demo's three API endpoints."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import gradio as gr
from markupsafe import escape

from artemis_hf.app.demo.lazy import MODEL_TURN
from artemis_hf.app.demo.markup import file_url
from artemis_hf.app.demo.pictures import Picture
from artemis_hf.app.demo.state import OPPOSITES, DemoState
from artemis_hf.contrast import find_opposites
from artemis_hf.emotions import emotion_key
from artemis_hf.errors import InputError

_PREDICTED, _ALL, _AUTOMATIC, _ANY = "predicted", "all", "automatic", "any"
_IMAGES = {"file_name": "image", "anchor_image_file_name": "anchor_image"}


class Endpoints:
    """Each method's signature names an endpoint's parameters, and its docstring describes it."""

    def __init__(self, state: DemoState) -> None:
        """Hidden inputs give the parameters their types, choices and defaults."""
        self.state, names = state, list(state.speakers.entries)
        with gr.Column(visible=False):
            image = gr.Image(label="Your picture", type="filepath")
            emotion = gr.Dropdown([_PREDICTED, _ALL, *state.speakers.sentiments], value=_PREDICTED, label="Emotion")
            speakers = gr.CheckboxGroup(names, value=names[:1], label="Speakers")
            sentiment = gr.Radio([_AUTOMATIC, "positive", "negative"], value=_AUTOMATIC, label="Sentiment")
            filters = [
                gr.Dropdown([_ANY, *state.gallery.emotions], value=_ANY, label="Emotion"),
                gr.Dropdown([_ANY, *state.browser.styles], value=_ANY, label="Style"),
                gr.Checkbox(False, label="Only contrastive pairs"),
                gr.Textbox("", label="Search by feeling"),
                gr.Number(1, label="Page", precision=0),
            ]
            _endpoint(self.caption, [image, emotion, speakers], "models")
            _endpoint(self.opposite, [image, sentiment], "models")
            _endpoint(self.explore, filters, "explore")

    def caption(self, image: Any, emotion: str, speakers: list[str]) -> dict[str, Any]:
        """Say why an image evokes an emotion: one of the speaker's, "all", or the "predicted" one."""
        with _refusals():
            picture = self._uploaded(image)
            entries, message = self.state.speakers.choose(speakers, self.state.is_synthetic(picture))
            distribution = judge = None
            if emotion == _PREDICTED:
                distribution, judge = self.state.predict(picture, entries[0].emotions)
                emotion = next(iter(distribution))
            if emotion != _ALL:
                able = [entry for entry in entries if emotion_key(str(emotion)) in map(emotion_key, entry.emotions)]
                emotion = (able or entries)[0].emotions.parse(emotion)
                if unable := [entry.name for entry in entries if entry not in able]:
                    message = f"{message or ''} {' and '.join(unable)} does not know the emotion {emotion}.".strip()
                entries = able
            captions = []
            for entry in entries:
                speaker = entry.speaker.get()
                about = {"speaker": entry.name, "synthetic": entry.synthetic, "trained": entry.trained}
                with MODEL_TURN:
                    said = speaker.caption(picture.image, emotion if speaker.emotions else None)
                captions += [about | {"emotion": caption.emotion, "caption": caption.text} for caption in said]
        return {"captions": captions, "distribution": distribution, "predicted_by": judge, "message": message}

    def opposite(self, image: Any, sentiment: str) -> dict[str, Any]:
        """Find look-alikes of the opposite sentiment. The image's own is "positive", "negative" or "automatic"."""
        with _refusals():
            picture, gallery = self._uploaded(image), self.state.gallery
            index, side = gallery.index.get(), None if sentiment == _AUTOMATIC else sentiment
            indexed = index.row_of(picture.file) is not None
            classifier = None if side or indexed else self.state.classifiers[gallery.emotions].get()
            query = picture.file if indexed else picture.image
            with MODEL_TURN:
                found = asdict(find_opposites(index, query, count=OPPOSITES, sentiment=side, classifier=classifier))
        return found | {"results": [match | {"image": file_url(match["image"])} for match in found["results"]]}

    def explore(self, emotion: str, style: str, pairs: bool, query: str, page: int) -> dict[str, Any]:
        """A page of annotations. `emotion` and `style` may be "any"; a `query` puts the nearest in meaning first."""
        gallery = self.state.gallery
        with _refusals():
            if not isinstance(page, int):
                raise InputError(f"The page is a whole number, not {page!r}.")
            wanted_emotion, wanted_style = (None if value == _ANY else value for value in (emotion, style))
            found = asdict(self.state.browser.page(wanted_emotion, wanted_style, bool(pairs), str(query or ""), page))
        for row in found["rows"]:
            for column, key in _IMAGES.items():
                row[key] = (name := row.pop(column)) and file_url(gallery.folder / name)
        return found | {"synthetic": gallery.synthetic, "predicted_by": gallery.predicted_by}

    def _uploaded(self, image: dict[str, Any] | None) -> Picture:
        if not image or not image.get("path"):
            raise InputError("There is no picture yet. Upload one, or pick one of the gallery.")
        return self.state.uploads.at(image["path"])


def _endpoint(answer: Callable[..., Any], inputs: Sequence[Any], queue: str) -> None:
    # Not preprocessed: Gradio's own reader gives no cause for a broken file.
    gr.Button().click(answer, list(inputs), gr.JSON(), api_name=answer.__name__, concurrency_id=queue, preprocess=False)


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise gr.Error(str(escape(str(error))), print_exception=False) from error
