"""The tab that finds look-alikes of the opposite sentiment."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import gradio as gr

from artemis_hf.app.events import endpoint, for_api, on_page
from artemis_hf.app.gallery import INDEXED_PAINTINGS, DemoGallery
from artemis_hf.app.lazy import Lazy, Report
from artemis_hf.app.markup import file_url, fragment
from artemis_hf.app.pictures import PicturePicker, Upload
from artemis_hf.classification import ImageClassifier
from artemis_hf.contrast import Opposites, find_opposites
from artemis_hf.evaluation.pages import thumbnail

_AUTOMATIC, _SHOWN = "automatic", 6


class OppositePage:
    def __init__(self, gallery: DemoGallery, classifier: Lazy[ImageClassifier]) -> None:
        self.gallery, self.classifier = gallery, classifier
        hint = "Choose a picture, and see paintings that look like it but evoke the opposite."
        if gallery.partly_indexed:
            hint += f" A sample of {INDEXED_PAINTINGS:,} paintings is searched; start the demo with --index for all."
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                self.picker = PicturePicker(gallery, "opposite")
                sides = [("Work it out", _AUTOMATIC), ("Positive", "positive"), ("Negative", "negative")]
                sentiment = gr.Radio(sides, value=_AUTOMATIC, label="How does your picture feel?")
                button = gr.Button("Find opposites", variant="primary")
            with gr.Column(scale=3, min_width=300):
                result = gr.HTML(fragment("hint", hint), elem_id="opposites", min_height=120)
        on_page([button.click], self._show, [self.picker.image, sentiment], result)
        endpoint("opposite", self.opposite, [self.picker.image, sentiment])

    def opposite(self, image: Any, sentiment: str) -> dict[str, Any]:
        """Find look-alikes of the opposite sentiment. The image's own is "positive", "negative" or "automatic"."""
        found = asdict(for_api(self._find, image, sentiment)[1])
        return found | {"results": [match | {"image": file_url(Path(match["image"]))} for match in found["results"]]}

    def _show(self, report: Report, image: Any, sentiment: str) -> str:
        upload, found = self._find(report, image, sentiment)
        return fragment("opposites", found, thumbnail(upload.image, 420), sentiments=self.gallery.emotions.as_dict())

    def _find(self, report: Report, image: Any, sentiment: str) -> tuple[Upload, Opposites]:
        upload, index = self.picker.read(image), self.gallery.index.get(report)
        side = None if sentiment == _AUTOMATIC else sentiment
        indexed = index.row_of(upload.file) is not None
        classifier = None if side or indexed else self.classifier.get(report)
        query = upload.file if indexed else upload.image
        return upload, find_opposites(index, query, count=_SHOWN, sentiment=side, classifier=classifier)
