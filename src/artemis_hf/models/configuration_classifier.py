"""Settings of the classifier from an image to emotions."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

FORMAT_VERSION = 1


@strict
class ImageEmotionConfig(PreTrainedConfig):
    """The settings of `ImageEmotionModel`. The labels in its `id2label` are the emotions.

    Args:
        format_version: The version of the checkpoint's format. One newer than this package reads is refused.
        encoder: The description of the image encoder, which training writes.
        dropout: Dropout on the image's vector.
        prior: Each emotion's share of the training votes. `None` is an even share.
        sentiments: Each emotion's sentiment. `None` stands for those of ArtEmis's nine.
        synthetic: Whether the classifier was trained on the synthetic gallery.
    """

    model_type = "artemis_image_emotion"

    format_version: int = FORMAT_VERSION
    encoder: dict[str, Any] | None = None
    dropout: float | int = 0.0
    prior: list[float] | None = None
    sentiments: list[str] | None = None
    synthetic: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This classifier has the newer format {self.format_version}. Upgrade artemis-hf.")
        super().__post_init__(**kwargs)
        # `save_pretrained` adds the entry for AutoModel alone, and the pipeline asks for this one.
        entry = {"AutoModelForImageClassification": "modeling_classifier.ImageEmotionModel"}
        self.auto_map = entry | getattr(self, "auto_map", {})
