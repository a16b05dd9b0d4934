"""From an image to the share of people who would feel each emotion."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import ImageClassifierOutput

from .configuration_classifier import ImageEmotionConfig
from .modeling_encoder import Standardizer, build_encoder


class ImageEmotionModel(PreTrainedModel):
    """A linear layer on the direction of an encoder's first vector, which is its summary of the image."""

    config: ImageEmotionConfig
    main_input_name = "pixel_values"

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
        """Start as the classifier that always answers the prior, with vectors standardised like `features`."""
        self.standardizer.fit(_direction(features))
        self.classifier.weight.zero_()
        self.classifier.bias.copy_(torch.tensor(self.config.prior).log())

    def forward(
        self, pixel_values: Tensor | None = None, features: Tensor | None = None, labels: Any = None
    ) -> ImageClassifierOutput:
        """`features` stand in for the encoder's output. `labels` are ids, or a distribution for each image."""
        if features is None:
            if pixel_values is None:
                raise ValueError("Pass `pixel_values`, or the encoder's `features`.")
            features = self.encoder(pixel_values.to(self.dtype))
        logits = self.classifier(self.dropout(self.standardizer(_direction(features))[:, 0]))
        loss: Any = None if labels is None else nn.functional.cross_entropy(logits.float(), labels)
        return ImageClassifierOutput(loss=loss, logits=logits)


def _direction(features: Tensor) -> Tensor:
    return nn.functional.normalize(features[:, :1].float(), dim=-1)
