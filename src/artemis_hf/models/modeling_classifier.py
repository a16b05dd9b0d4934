"""From an image to the share of people who would feel each emotion."""

from typing import Any

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.modeling_outputs import ImageClassifierOutput
from transformers.utils import can_return_tuple

from .modeling_base import FrozenEncoderModel
from .modeling_encoder import Standardizer, build_encoder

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


class ImageEmotionModel(FrozenEncoderModel):
    """A linear layer on the direction of an encoder's first vector, which is its summary of the image.

    Args:
        config: Its settings.
    """

    config: ImageEmotionConfig
    main_input_name = "pixel_values"
    pipeline_auto_class = "AutoModelForImageClassification"
    accepts_loss_kwargs = False

    def __init__(self, config: ImageEmotionConfig) -> None:
        super().__init__(config)
        assert config.encoder is not None
        self.encoder = build_encoder(config.encoder)
        self.standardizer = Standardizer(config.encoder | {"vectors": 1})
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(config.encoder["size"], len(config.id2label or ()))
        self.post_init()

    @torch.no_grad()
    def fit(self, features: Tensor) -> None:
        """Start as the classifier that always answers the config's `prior`.

        Args:
            features: The encoder's output for some training images, by which later vectors are standardised.
        """
        self.standardizer.fit(_direction(features))
        self.classifier.weight.zero_()
        self.classifier.bias.copy_(torch.tensor(self.config.prior or 1.0).log())

    @can_return_tuple
    def forward(
        self, pixel_values: Tensor | None = None, features: Tensor | None = None, labels: Any = None, **kwargs: Any
    ) -> ImageClassifierOutput:
        """Compute the logits of the emotions, `[images, emotions]`, and with `labels`, the loss.

        Args:
            pixel_values: The images, as the image processor prepares them.
            features: The encoder's output, `[images, vectors, size]`, in place of `pixel_values`.
            labels: For each image, the id of an emotion or a distribution over the emotions.
            **kwargs: `return_dict=False` gives a tuple. Others are ignored.
        """
        if features is None:
            if pixel_values is None:
                raise ValueError("Pass `pixel_values`, or the encoder's `features`.")
            features = self._run_encoder(self.encoder, pixel_values)
        logits = self.classifier(self.dropout(self.standardizer(_direction(features))[:, 0]))
        loss: Any = None if labels is None else nn.functional.cross_entropy(logits.float(), labels)
        return ImageClassifierOutput(loss=loss, logits=logits)


def _direction(features: Tensor) -> Tensor:
    return nn.functional.normalize(features[:, :1].float(), dim=-1)
