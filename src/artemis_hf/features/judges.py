"""The pretrained models that judge captions. Each input is read once: what a model made of it stays on disk."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoProcessor, AutoTokenizer

from artemis_hf.cache import DiskCache, processor_digest, weights_digest
from artemis_hf.data.images import as_rgb
from artemis_hf.devices import process_state
from artemis_hf.errors import InputError
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.search import embed_images
from artemis_hf.models.modeling_precision import fast_dtype
from artemis_hf.pretrained import loading, quiet_loading, short_name

_BATCH, _LONGEST_TEXT = 32, 256


class _Judge:
    """`name` is for a signature. That of a folder has a hash of its weights."""

    def __init__(self, source: str, reader: Any, what: str) -> None:
        self.source, self.device = source, process_state().device
        with loading(what, source, "Give a model folder, or a Hub id while online.") as location, quiet_loading():
            model, report = AutoModel.from_pretrained(
                location,
                dtype=fast_dtype(self.device),
                trust_remote_code=False,
                output_loading_info=True,
                use_kernels=False,
            )
            if lost := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
                raise ValueError(f"It has no weights for {min(lost)}.")
            if report["missing_keys"]:  # a masked language model has no pooler, and a random one would change the hash
                model.pooler = None
            self.model = model.to(self.device)
            self.reader = reader.from_pretrained(location, trust_remote_code=False)
        weights = weights_digest(self.model.state_dict())
        self.identity = weights, self.model.config, processor_digest(self.reader)
        self.name = f"{short_name(source)}@{weights[:8]}" if Path(source).is_dir() else source.rpartition("/")[2]


class TextModel(_Judge):
    """Any language model that reads a whole text, such as RoBERTa."""

    def __init__(self, source: str) -> None:
        super().__init__(source, AutoTokenizer, "language model")
        if (
            self.model.config.is_encoder_decoder
            or self.model.main_input_name != "input_ids"
            or self.model.config.sub_configs
        ):
            raise InputError(f"{source} is not a text encoder. Name a model like RoBERTa.")
        self.reader.pad_token = self.reader.pad_token or self.reader.eos_token

    def encode(self, texts: list[str]) -> np.ndarray:
        """The mean over a text's tokens of two late layers, side by side."""
        return np.stack(DiskCache("layer means", self.identity).arrays(texts, self._means, _BATCH, "Reading"))

    @torch.no_grad()
    def _means(self, texts: list[str]) -> np.ndarray:
        length = min(_LONGEST_TEXT, self.reader.model_max_length)
        options: Any = {"padding": True, "truncation": True, "return_special_tokens_mask": True, "return_tensors": "pt"}
        inputs = self.reader(texts, max_length=length, **options).to(self.device)
        words = (1 - inputs.pop("special_tokens_mask"))[..., None]  # [texts, tokens, 1]
        layers = self.model(**inputs, output_hidden_states=True).hidden_states[-3::2]
        return ((torch.cat(layers, -1).float() * words).sum(1) / words.sum(1).clamp(min=1)).cpu().numpy()


class RememberedSentences:
    """A sentence-transformers model from `source`, which reads no sentence twice."""

    def __init__(self, model: Any, source: str) -> None:
        self.model, self.source = model, source

    def encode(self, texts: list[str]) -> np.ndarray:
        return np.stack(self._cache.arrays(texts, self.model.encode, 8 * _BATCH, "Comparing"))

    @cached_property
    def _cache(self) -> DiskCache:
        model = self.model
        reading = repr(model), model.max_seq_length, processor_digest(model.tokenizer)
        return DiskCache("sentence vectors", self.source, reading, weights_digest(model.state_dict()))


class ImageTextModel(_Judge):
    """Any model like CLIP or SigLIP."""

    def __init__(self, source: str) -> None:
        super().__init__(source, AutoProcessor, "image-text model")
        if not (hasattr(self.model, "get_text_features") and hasattr(self.model, "get_image_features")):
            raise InputError(f"{source} does not embed both images and texts. Name a model like CLIP or SigLIP.")
        self._stored: dict[str, np.ndarray] = {}

    def encode_texts(self, texts: list[str]) -> np.ndarray:
        """In lower case, as these models were trained."""
        cache = DiskCache("text vectors", self.identity)
        return np.stack(cache.arrays([text.lower() for text in texts], self._text_vectors, _BATCH, "Matching"))

    def encode_images(self, images: list[Any]) -> np.ndarray:
        """Of pictures, or of a dataset's `StoredImage`s."""
        if not all(isinstance(image, StoredImage) for image in images):
            keys = [_pixels_digest(image) for image in images]
            return self._remembered(keys, dict(zip(keys, images, strict=True)))
        keys = [image.sha256 for image in images]
        if self.model.config.model_type != "siglip":
            return self._remembered(keys, {image.sha256: image.path for image in images})
        # SigLIP's image vector is its tower's summary, which speakers and indexes keep in the feature cache.
        if new := [image for image in dict.fromkeys(images) if image.sha256 not in self._stored]:
            vectors = embed_images(self._tower, new, self.model.dtype)
            self._stored |= zip((image.sha256 for image in new), vectors, strict=True)
        return np.stack([self._stored[key] for key in keys])

    @cached_property
    def _tower(self) -> Any:
        return load_encoder(self.source)

    def _remembered(self, keys: list[str], pictures: dict[str, Any]) -> np.ndarray:
        @torch.no_grad()
        def compute(batch: list[str]) -> np.ndarray:
            inputs = self.reader.image_processor([as_rgb(pictures[key]) for key in batch], return_tensors="pt")
            output = self.model.get_image_features(**inputs.to(self.device, self.model.dtype))
            return output.pooler_output.float().cpu().numpy()

        return np.stack(DiskCache("image vectors", self.identity).arrays(keys, compute, _BATCH // 4, "Images"))

    @torch.no_grad()
    def _text_vectors(self, texts: list[str]) -> np.ndarray:
        tokenizer, config = self.reader.tokenizer, self.model.config
        padding = "max_length" if config.model_type.startswith("siglip") else True  # SigLIP reads its last position
        length = min(tokenizer.model_max_length, config.text_config.max_position_embeddings)
        inputs = tokenizer(texts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        if padding == "max_length":
            inputs.pop("attention_mask", None)
        return self.model.get_text_features(**inputs.to(self.device)).pooler_output.float().cpu().numpy()


def _pixels_digest(picture: Any) -> str:
    image = as_rgb(picture)
    return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()
