"""The emotions of images, from a trained classifier or from SigLIP's own reading of them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoModelForImageClassification, AutoTokenizer

from artemis_hf.captioning.records import trained_classifier
from artemis_hf.data.images import Picture, as_pictures, as_rgb
from artemis_hf.devices import default_device
from artemis_hf.emotions import (
    ARTEMIS_EMOTIONS,
    Emotions,
    EmotionSet,
    emotion_key,
)
from artemis_hf.errors import InputError
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import StoredImage, cached_features, encoder_fingerprint
from artemis_hf.models import ImageEmotionConfig, ImageEmotionModel
from artemis_hf.models.modeling_precision import choose_precision
from artemis_hf.models.processing_speaker import pixel_values
from artemis_hf.pretrained import load_whole, loading, locate, quiet_loading, short_name

ZERO_SHOT = "google/siglip2-base-patch16-224"
_BATCH = 16
# Of the wordings tried, these best tell positive from negative paintings of ArtEmis's training and validation splits.
_ADJECTIVES = {
    "amusement": ("funny", "playful", "whimsical"),
    "awe": ("majestic", "magnificent", "awe-inspiring"),
    "contentment": ("peaceful", "calm", "pleasant"),
    "excitement": ("exciting", "lively", "energetic"),
    "anger": ("angry", "violent", "furious"),
    "disgust": ("disgusting", "ugly", "grotesque"),
    "fear": ("scary", "eerie", "frightening"),
    "sadness": ("sad", "gloomy", "lonely"),
    "something else": ("confusing", "abstract", "plain"),
}
_POSITIVE_HEAD_START = 0.4  # without it, a third of positive paintings are called negative
_TOKENS = 64  # SigLIP was trained on lower-case text padded to this length


class ImageClassifier:
    """Predicts how likely an image is to evoke each emotion. Make one with `ImageClassifier.load`.

    Attributes:
        emotions (EmotionSet): The emotions, in the order of the columns that `predict` returns.
        name (str): What reports call this classifier.

    Examples:
        ```python
        from artemis_hf.classification import ImageClassifier

        classifier = ImageClassifier.load()
        (chances,) = classifier.predict("painting.jpg")
        print(classifier.emotions.names[chances.argmax()])
        ```
    """

    def __init__(self, model: Any, image_processor: Any, name: str, emotions: Emotions | None = None) -> None:
        """The constructor wraps a model that is already loaded.

        Args:
            model: A transformers image classifier whose labels are the emotions, in any order.
            image_processor: Its image processor.
            name: What reports call it.
            emotions: The emotions, in any form that `EmotionSet.of` takes. By default they are those that this package
                trained the model on, or else ArtEmis's nine.

        Raises:
            InputError: The model's labels are not those emotions.
        """
        self.model, self.image_processor, self.name = model.eval(), image_processor, name
        labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
        sentiments = getattr(model.config, "sentiments", None)
        self.emotions = EmotionSet.of(emotions or (sentiments and dict(zip(labels, sentiments, strict=True))) or None)
        keys, wanted = list(map(emotion_key, labels)), list(map(emotion_key, self.emotions))
        if sorted(keys) != sorted(wanted):
            which = "nine emotions" if self.emotions == ARTEMIS_EMOTIONS else "emotions in use"
            raise InputError(f"The labels of {name} are not the {which}: {', '.join(self.emotions)}.")
        self._order = list(map(keys.index, wanted))

    @classmethod
    @quiet_loading()
    def load(
        cls,
        source: str | Path | None = None,
        *,
        emotions: Emotions | None = None,
        float32: bool = False,
        fast: bool = False,
        trust_remote_code: bool = False,
    ) -> "ImageClassifier":
        """Load an image classifier of the emotions, onto a GPU if there is one.

        Args:
            source: Its folder or Hub id. A SigLIP model with no labels predicts zero-shot. The default is
                `runs/image-emotion` if that exists and has the `emotions`, and otherwise SigLIP2.
            emotions: The emotions to predict, in any form that `EmotionSet.of` takes. By default they are those that
                this package trained the model on, or else ArtEmis's nine.
            float32: Run the image encoder in float32, whatever precision it was trained with.
            fast: Run the image encoder in the device's fastest precision, which can change some results.
            trust_remote_code: Allow the code in a model's folder or repository to run. This package's models do not
                need it.
        """
        known = EmotionSet.of(emotions)
        source = source or trained_classifier("image-emotion", emotions=known if emotions else None) or ZERO_SHOT
        name = short_name(source)
        fix = "Give a folder made by `artemis-hf train-classifier image-emotion`, or a Hub id while online."
        with loading("image classifier", source, fix) as location:
            config = AutoConfig.from_pretrained(location, trust_remote_code=trust_remote_code)
            if config.model_type == "siglip" and config.id2label[0] == "LABEL_0":
                model, image_processor = zero_shot_classifier(str(source), known)
                name += " (zero-shot)"
            else:
                model = load_whole(AutoModelForImageClassification, location, trust_remote_code, dtype=torch.float32)
                image_processor = AutoImageProcessor.from_pretrained(location, trust_remote_code=trust_remote_code)
        if getattr(config, "synthetic", False):
            name += " (trained on the synthetic gallery)"
        if isinstance(model, ImageEmotionModel):
            choose_precision(model.encoder, default_device(), fast=fast, float32=float32)
        return cls(model.to(default_device()), image_processor, name, emotions)

    def predict(self, images: Picture | Sequence[Picture]) -> np.ndarray:
        """Predict the emotions of images.

        Args:
            images: One image or a list. Each is a path, an open file, bytes, a PIL image, an array or a tensor.

        Returns:
            Probabilities, `[images, emotions]`. Each row adds up to 1.
        """
        pictures = as_pictures(images)
        parts = [np.empty((0, len(self.emotions)), np.float32)]
        for start in range(0, len(pictures), _BATCH):
            batch = pictures[start : start + _BATCH]
            pixels = torch.cat([pixel_values(self.image_processor, as_rgb(picture)) for picture in batch])
            parts.append(self._probabilities("pixel_values", pixels))
        return np.concatenate(parts)

    def predict_stored(self, images: Sequence[StoredImage], dtype: torch.dtype) -> np.ndarray:
        """Predict as `predict` does for a dataset's images, through the feature cache where the model can use it.

        Args:
            images: Images that are stored in a dataset or an index.
            dtype: The precision in which the encoder computes their features.
        """
        if not isinstance(self.model, ImageEmotionModel):
            return self.predict([image.path for image in images])
        device = self.model.device
        read = cached_features(self.model.encoder, self.image_processor, images, device=device, dtype=dtype)
        starts = range(0, len(images), 1024)
        return np.concatenate([self._probabilities("features", read(images[at : at + 1024])) for at in starts])

    @cached_property
    def encoder_fingerprint(self) -> str | None:
        """A hash that identifies the image encoder and its preprocessing, or `None` for another library's model."""
        ours = isinstance(self.model, ImageEmotionModel)
        return encoder_fingerprint(self.model.encoder, self.image_processor) if ours else None

    def predict_vector(self, summary: np.ndarray) -> np.ndarray:
        """Predict as `predict` does for one image that is already encoded.

        Args:
            summary: The image's vector, from an encoder with the same `encoder_fingerprint`.
        """
        return self._probabilities("features", torch.from_numpy(summary)[None, None])

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """Turn predictions into emotional scores, as if both sentiments had been equally common in training.

        ArtEmis has over twice as many positive votes, so the plain score calls many negative paintings positive.

        Args:
            probabilities: What `predict` returned.

        Returns:
            One score for each image, from -1 (negative) to 1 (positive).
        """
        prior = np.array(getattr(self.model.config, "prior", None) or np.ones(len(self.emotions)))[self._order]
        sides = (np.array(self.emotions.sentiments) == side for side in ("positive", "negative"))
        positive, negative = (probabilities[:, side].sum(1) / (prior[side].sum() or 1) for side in sides)
        return (positive - negative) / np.maximum(positive + negative, 1e-30)

    @torch.no_grad()
    def _probabilities(self, input_name: str, values: torch.Tensor) -> np.ndarray:
        logits = self.model(**{input_name: values.to(self.model.device)}).logits
        return logits.float().softmax(-1)[:, self._order].cpu().numpy()


def label_settings(labels: tuple[str, ...]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {name: index for index, name in enumerate(labels)}}


@torch.no_grad()
def zero_shot_classifier(name: str, emotions: EmotionSet = ARTEMIS_EMOTIONS) -> tuple[ImageEmotionModel, Any]:
    """A model whose linear layer is SigLIP's vectors of sentences about each emotion, and its image processor."""
    encoder = load_encoder(name)
    both = load_whole(AutoModel, locate(name), dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(locate(name), trust_remote_code=False)
    length = min(_TOKENS, both.config.text_config.max_position_embeddings)
    vectors = []
    for emotion in map(str.lower, emotions):
        described = [f"a {word} painting" for word in _ADJECTIVES.get(emotion, ())] or [f"a feeling of {emotion}"]
        prompts = [f"a painting that evokes {emotion}", *described]
        ids = tokenizer(prompts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        each = normalize(both.text_model(ids.input_ids).pooler_output)
        vectors.append(each[0] + each[1:].mean(0))
    model = ImageEmotionModel(ImageEmotionConfig(encoder=encoder.description, **label_settings(emotions.names)))
    model.encoder.load_state_dict(encoder.module.state_dict())
    model.classifier.weight.copy_(normalize(torch.stack(vectors)) * both.logit_scale.exp())
    model.classifier.bias.copy_(
        torch.tensor([_POSITIVE_HEAD_START if side == "positive" else 0 for side in emotions.sentiments])
    )
    return model, encoder.image_processor
