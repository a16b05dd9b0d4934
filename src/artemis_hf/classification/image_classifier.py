"""The emotions of images, from a trained classifier or from SigLIP's own reading of them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageClassification

from artemis_hf.classification.defaults import trained_classifier
from artemis_hf.classification.zero_shot import zero_shot_classifier
from artemis_hf.data.images import Picture, as_rgb
from artemis_hf.emotions import EMOTIONS, NEGATIVE, POSITIVE, parse_emotion
from artemis_hf.errors import InputError
from artemis_hf.features.devices import process_state
from artemis_hf.features.encoders import quiet_loading
from artemis_hf.features.extraction import StoredImage, cached_features, encoder_fingerprint
from artemis_hf.models import ImageEmotionModel
from artemis_hf.pretrained import load_whole, loading, short_name

ZERO_SHOT = "google/siglip2-base-patch16-224"
_BATCH = 16


class ImageClassifier:
    """Gives each image nine probabilities, in the order of `EMOTIONS`."""

    def __init__(self, model: Any, image_processor: Any, name: str) -> None:
        self.model, self.image_processor, self.name = model.eval(), image_processor, name
        try:
            labels = [parse_emotion(model.config.id2label[index]) for index in range(model.config.num_labels)]
        except InputError:
            labels = []
        if sorted(labels) != sorted(EMOTIONS):
            raise InputError(f"The labels of {name} are not the nine emotions: {', '.join(EMOTIONS)}.")
        self._order = [labels.index(name) for name in EMOTIONS]

    @classmethod
    @quiet_loading()
    def load(cls, source: str | Path | None = None, *, trust_remote_code: bool = False) -> "ImageClassifier":
        """From any image classifier of the nine emotions, in a folder or on the Hub. A bare SigLIP is zero-shot.

        The default is `runs/image-emotion` if that exists, and otherwise SigLIP2.
        """
        source = source or trained_classifier("image-emotion") or ZERO_SHOT
        name = short_name(source)
        fix = "Give a folder made by `artemis-hf train-classifier image-emotion`, or a Hub id while online."
        with loading("image classifier", source, fix):
            config = AutoConfig.from_pretrained(source, trust_remote_code=trust_remote_code)
            if config.model_type == "siglip" and config.num_labels != len(EMOTIONS):
                model, image_processor = zero_shot_classifier(str(source))
                name += " (zero-shot)"
            else:
                model = load_whole(AutoModelForImageClassification, source, trust_remote_code, dtype=torch.float32)
                image_processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=trust_remote_code)
        name += " (trained on the synthetic gallery)" * getattr(config, "synthetic", False)
        return cls(model.to(process_state().device), image_processor, name)

    def predict(self, images: Picture | Sequence[Picture]) -> np.ndarray:
        """[images, 9]"""
        pictures = [images] if isinstance(images, str | Path | Image.Image) else list(images)
        parts = [np.empty((0, len(EMOTIONS)), np.float32)]
        for start in range(0, len(pictures), _BATCH):
            # One at a time: a batch of full-size photographs can fill the memory.
            each = (
                self.image_processor(as_rgb(item), return_tensors="pt") for item in pictures[start : start + _BATCH]
            )
            parts.append(self._probabilities("pixel_values", torch.cat([item.pixel_values for item in each])))
        return np.concatenate(parts)

    def predict_stored(self, images: Sequence[StoredImage], dtype: torch.dtype) -> np.ndarray:
        """As `predict`, through the feature cache where the model can use it."""
        if not isinstance(self.model, ImageEmotionModel):
            return self.predict([image.path for image in images])
        device = self.model.device
        read = cached_features(self.model.encoder, self.image_processor, images, device=device, dtype=dtype)
        starts = range(0, len(images), 1024)
        return np.concatenate([self._probabilities("features", read(images[at : at + 1024])) for at in starts])

    @cached_property
    def encoder_fingerprint(self) -> str | None:
        ours = isinstance(self.model, ImageEmotionModel)
        return encoder_fingerprint(self.model.encoder, self.image_processor) if ours else None

    def predict_vector(self, summary: np.ndarray) -> np.ndarray:
        """As `predict`, for one image that an encoder with this `encoder_fingerprint` has already seen."""
        return self._probabilities("features", torch.from_numpy(summary)[None, None])

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """Emotional scores from -1 to 1, as if both sentiments had been equally common in training.

        ArtEmis has over twice as many positive votes, so the plain score calls many negative paintings positive.
        """
        prior = np.array(getattr(self.model.config, "prior", None) or np.ones(len(EMOTIONS)))
        sides = ([EMOTIONS.index(name) for name in side] for side in (POSITIVE, NEGATIVE))
        positive, negative = (probabilities[:, ids].sum(1) / prior[ids].sum() for ids in sides)
        return (positive - negative) / np.maximum(positive + negative, 1e-30)

    @torch.no_grad()
    def _probabilities(self, input_name: str, values: torch.Tensor) -> np.ndarray:
        logits = self.model(**{input_name: values.to(self.model.device)}).logits
        return logits.float().softmax(-1)[:, self._order].cpu().numpy()
