"""The tab that says why a picture evokes an emotion."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gradio as gr

from artemis_hf.app.events import endpoint, for_api, on_page
from artemis_hf.app.gallery import DemoGallery
from artemis_hf.app.lazy import Lazy, Report
from artemis_hf.app.markup import fragment
from artemis_hf.app.pictures import PicturePicker, Upload, shades
from artemis_hf.app.speakers import Entry, Speakers
from artemis_hf.captioning import Caption
from artemis_hf.classification import ImageClassifier
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet, emotion_key
from artemis_hf.evaluation.pages import thumbnail

_PREDICTED, _ALL = "predicted", "all"


@dataclass(frozen=True)
class _Answer:
    upload: Upload
    captions: list[tuple[Entry, list[Caption]]]
    distribution: dict[str, float] | None
    predicted_by: str | None
    message: str | None


class CaptionPage:
    def __init__(
        self, gallery: DemoGallery, speakers: Speakers, classifiers: Mapping[EmotionSet, Lazy[ImageClassifier]]
    ) -> None:
        self.gallery, self.speakers, self.classifiers = gallery, speakers, classifiers
        choices = [(entry.label, entry.name) for entry in speakers.entries.values()]
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                self.picker = PicturePicker(gallery, "caption")
                emotions = [("Predict it", _PREDICTED), ("All", _ALL), *((name, name) for name in speakers.sentiments)]
                emotion = gr.Dropdown(emotions, value=_PREDICTED, label="Emotion")
                names = gr.CheckboxGroup(
                    choices, value=[choices[0][1]], label="Speakers", info="Tick several to compare."
                )
                button = gr.Button("Explain", variant="primary")
            with gr.Column(scale=3, min_width=300):
                result = gr.HTML(
                    fragment("hint", "Choose a picture and press Explain."), elem_id="captions", min_height=120
                )
        inputs = [self.picker.image, emotion, names]
        on_page([button.click], self._show, inputs, result)
        endpoint("caption", self.caption, inputs)

    def caption(self, image: Any, emotion: str, speakers: list[str]) -> dict[str, Any]:
        """Say why an image evokes an emotion: one of the speaker's, "all", or the "predicted" one."""
        answer = for_api(self._answer, image, emotion, speakers, False)
        captions = [
            {
                "speaker": entry.name,
                "synthetic": entry.synthetic,
                "trained": entry.trained,
                "emotion": caption.emotion,
                "caption": caption.text,
            }
            for entry, own in answer.captions
            for caption in own
        ]
        return {"captions": captions} | {
            key: getattr(answer, key) for key in ("distribution", "predicted_by", "message")
        }

    def _show(self, report: Report, image: Any, emotion: str, names: list[str]) -> str:
        answer = self._answer(report, image, emotion, names, True)
        return fragment(
            "captions",
            answer,
            thumbnail(answer.upload.image, 160),
            shades,
            sentiments=ARTEMIS_EMOTIONS.as_dict() | self.speakers.sentiments,
        )

    def _answer(self, report: Report, image: Any, emotion: str, names: list[str], attention: bool) -> _Answer:
        upload = self.picker.read(image)
        entries, message = self.speakers.choose(names, upload.in_gallery and self.gallery.synthetic)
        distribution = judge = None
        if emotion == _PREDICTED:
            classifier = self.classifiers[entries[0].emotions].get(report)
            chances = zip(classifier.emotions, classifier.predict(upload.image)[0].tolist(), strict=True)
            distribution, judge = dict(sorted(chances, key=lambda pair: -pair[1])), classifier.name
            emotion = next(iter(distribution))
        if emotion != _ALL:
            able = [entry for entry in entries if emotion_key(str(emotion)) in map(emotion_key, entry.emotions)]
            emotion = (able or entries)[0].emotions.parse(emotion)
            if unable := [entry.name for entry in entries if entry not in able]:
                message = f"{message or ''} {' and '.join(unable)} does not know the emotion {emotion}.".strip()
            entries = able
        captions = []
        for entry in entries:
            speaker = entry.speaker.get(report)
            report(f"{entry.name} is writing")
            asked = emotion if speaker.emotions else None
            captions.append(
                (entry, speaker.caption(upload.image, asked, attention=attention and speaker.has_attention))
            )
        return _Answer(upload, captions, distribution, judge, message)
