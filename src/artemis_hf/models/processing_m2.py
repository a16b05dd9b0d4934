"""The processor of patch-M², whose two encoders see the image at different sizes."""

from typing import Any

from transformers import ProcessorMixin

from .processing_speaker import SpeakerProcessor


class PatchM2Processor(SpeakerProcessor):
    """Also gives `region_pixel_values`, for the detector."""

    def __init__(
        self, image_processor: Any, tokenizer: Any, region_image_processor: Any, emotions: list[str] | None = None
    ) -> None:
        self.emotions = emotions
        ProcessorMixin.__init__(self, image_processor, tokenizer, region_image_processor)
