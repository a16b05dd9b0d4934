"""A trained speaker, ready to caption."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from artemis_hf.captioning.decoding import generate_ids
from artemis_hf.data.images import Picture, as_rgb
from artemis_hf.emotions import parse_emotion
from artemis_hf.errors import InputError
from artemis_hf.features.devices import process_state
from artemis_hf.training.checkpoints import load_speaker

BATCH_IMAGES = 16


@dataclass(frozen=True, eq=False)
class Attention:
    """Where the speaker looked for each word."""

    words: list[str]
    weights: np.ndarray  # [words, parts]; a row adds up to 1
    boxes: np.ndarray  # [parts, 4]: left, top, right, bottom, from 0 to 1


@dataclass(frozen=True)
class Caption:
    text: str
    emotion: str | None
    attention: Attention | None = None


class Speaker:
    """A model with its processor. It computes in float32, so that a caption does not depend on its batch."""

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model.eval(), processor

    @classmethod
    def load(cls, source: str | Path, *, device: str | None = None, trust_remote_code: bool = False) -> "Speaker":
        """From a folder or a Hub id, onto a GPU if there is one. The speakers of this package need no remote code."""
        model, processor = load_speaker(source, trust_remote_code)
        return cls(model.to(device or process_state().device), processor)

    @property
    def emotions(self) -> tuple[str, ...]:
        """The emotions that it can explain; none for a plain speaker."""
        return tuple(self.model.config.emotions or ())

    @property
    def synthetic(self) -> bool:
        """Whether it learnt from the generated gallery rather than from real paintings."""
        return self.model.config.synthetic

    def resolve(self, emotions: str | Sequence[str] | None) -> list[str | None]:
        """The emotions that a request stands for: names, `all`, or for a plain speaker, `None`."""
        names = [emotions] if isinstance(emotions, str) and emotions else list(emotions or ())
        if not self.emotions:
            if names:
                raise InputError("This speaker is not grounded on emotions. Leave the emotion out.")
            return [None]
        if not names:
            raise InputError(
                f"This speaker needs an emotion. Choose one of: {', '.join(self.emotions)}, or all. "
                "A classifier from `artemis-hf train-classifier image-emotion` can predict it."
            )
        groups = [self.emotions if name.strip().lower() == "all" else [parse_emotion(name)] for name in names]
        return list(dict.fromkeys(name for group in groups for name in group))

    @torch.no_grad()
    def caption(
        self,
        images: Picture | Sequence[Picture],
        emotions: str | Sequence[str] | None = None,
        *,
        attention: bool = False,
        **generation: Any,
    ) -> list[Caption]:
        """A caption for each image and each emotion, image by image. `generation` goes to the model's `generate`."""
        wanted = self.resolve(emotions)
        pictures = [images] if isinstance(images, str | Path | Image.Image) else list(images)
        captions = []
        for start in range(0, len(pictures), BATCH_IMAGES):
            features = self._encode(pictures[start : start + BATCH_IMAGES])
            inputs = {name: value.repeat_interleave(len(wanted), dim=0) for name, value in features.items()}
            asked = wanted * len(pictures[start : start + BATCH_IMAGES])
            ids = generate_ids(self.model, self.processor, inputs, asked, **generation)
            each = len(ids) // len(asked)  # above 1 with `num_return_sequences`
            looks = self._attention(ids, inputs, asked) if attention else [None] * len(ids)
            texts = self.processor.batch_decode(ids, skip_special_tokens=True)
            captions += [Caption(text, asked[row // each], looks[row]) for row, text in enumerate(texts)]
        return captions

    def _encode(self, pictures: Sequence[Picture]) -> dict[str, torch.Tensor]:
        if any(getattr(self.model.config, f"{name}encoder")["kind"] == "precomputed" for name in self.model.streams):
            raise InputError(
                "This speaker was trained on precomputed region features, so it cannot caption an image alone. "
                "Use `evaluate --regions`, or train one with its own detector."
            )
        # One at a time: a batch of full-size photographs can fill the memory.
        pixels = [self.processor.pixels(as_rgb(item)) for item in pictures]
        return {
            f"{stream}features": getattr(self.model, f"{stream}encoder")(
                torch.cat([item[f"{stream}pixel_values"] for item in pixels]).to(self.model.device, self.model.dtype)
            )
            for stream in self.model.streams
        }

    def _attention(self, ids: torch.Tensor, inputs: dict[str, torch.Tensor], asked: list[str | None]) -> list[Any]:
        """Reading the finished captions again is simpler than following the attention through the beams."""
        output = self.model(ids, **inputs, emotion_ids=self.processor.emotion_ids(asked), output_attentions=True)
        if not output.attentions:
            raise InputError("This speaker has no attention to show. Leave `attention` out.")
        encoders = {stream: getattr(self.model, f"{stream}encoder") for stream in self.model.streams}
        boxes = torch.cat([encoder.boxes(inputs[f"{stream}features"]).cpu() for stream, encoder in encoders.items()], 1)
        looks = []
        for row, (sequence, weights) in enumerate(zip(ids, output.attentions[0].float().cpu(), strict=True)):
            words = self.processor.tokenizer.convert_ids_to_tokens(sequence.tolist(), skip_special_tokens=True)
            looks.append(Attention(words, weights[: len(words)].numpy(), boxes[row * len(boxes) // len(ids)].numpy()))
        return looks
