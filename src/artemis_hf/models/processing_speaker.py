"""Turns images, emotions and captions into a speaker's inputs."""

import io
import re
from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image, ImageOps
from transformers import BatchFeature, ProcessorMixin, ViTImageProcessor
from transformers.image_transforms import to_pil_image
from transformers.image_utils import ImageInput, load_image
from transformers.utils import is_torchvision_greater_or_equal


class SpeakerProcessor(ProcessorMixin):
    """An image processor, a word-level tokenizer, and the emotions of a grounded speaker."""

    image_processor: Any
    tokenizer: Any

    def __init__(self, image_processor: Any, tokenizer: Any, emotions: list[str] | None = None) -> None:
        """`AutoProcessor.from_pretrained` loads that of a trained speaker.

        Args:
            image_processor: Turns images into the encoder's `pixel_values`.
            tokenizer: Turns captions into ids and back.
            emotions: The emotions' names in the order of their ids, or `None` for a plain speaker.
        """
        self.emotions = emotions
        super().__init__(image_processor, tokenizer)

    def __call__(
        self,
        images: ImageInput | bytes | None = None,
        text: str | int | Sequence[str | int] | None = None,
        text_target: str | Sequence[str] | None = None,
        return_tensors: str | None = "pt",
        **text_options: Any,
    ) -> BatchFeature:
        """Prepare the inputs of `generate`, or with captions, those of the loss.

        Args:
            images: One image or a list. Each is a path, bytes, a PIL image, an array or a tensor.
            text: The emotion, by name or id: one for all images, one for each, or several for a single image. A plain
                speaker takes none, or `""`.
            text_target: The captions to learn from, one for each image.
            return_tensors: The kind of tensors to return.
            **text_options: Options for the tokenizer, such as `truncation`. It always pads on the right.

        Returns:
            The `pixel_values` and `input_ids`, a grounded speaker's `emotion_ids`, and with captions, `labels`.

        Raises:
            ValueError: An emotion is missing or unknown, or the images, emotions and captions do not pair up.
        """
        if images is None:
            raise ValueError("A speaker needs an image. Pass `images`.")
        inputs = self.pixels(images)
        given = text.tolist() if text is not None and hasattr(text, "tolist") else text
        names = [given] if given is None or isinstance(given, str | int) else list(given)
        if (emotion_ids := self.emotion_ids(names)) is not None:
            inputs["emotion_ids"] = emotion_ids
        if text_target is None:
            inputs["input_ids"] = torch.full((len(names), 1), self.tokenizer.bos_token_id)
        else:
            captions = [text_target] if isinstance(text_target, str) else list(text_target)
            words = self.tokenizer(
                captions, **{"padding": True, **text_options}, padding_side="right", return_tensors="pt"
            )
            inputs["input_ids"] = words["input_ids"]
            inputs["labels"] = words["input_ids"].masked_fill(words["attention_mask"] == 0, -100)

        rows = max(map(len, inputs.values()))
        if any(len(tensor) not in (1, rows) for tensor in inputs.values()):
            counts = ", ".join(f"{len(tensor)} {name}" for name, tensor in inputs.items())
            raise ValueError(f"Give one emotion for all images, or one for each. These do not pair up: {counts}.")
        paired = {name: tensor.expand(rows, *tensor.shape[1:]).contiguous() for name, tensor in inputs.items()}
        return BatchFeature(paired, tensor_type=return_tensors)

    def pixels(self, images: ImageInput | bytes) -> dict[str, torch.Tensor]:
        """Prepare images for each of the speaker's encoders, as `pixel_values` and any `region_pixel_values`.

        Args:
            images: One image or a list.
        """
        images = _decoded(images)
        return {
            name.replace("image_processor", "pixel_values"): pixel_values(getattr(self, name), images)
            for name in self.get_attributes()
            if name.endswith("image_processor")
        }

    def emotion_ids(self, names: Sequence[str | int | None]) -> torch.Tensor | None:
        """Look up the ids of emotions.

        Args:
            names: Their names, whatever the case or separators, or their ids.

        Returns:
            One id for each, or `None` for a plain speaker.
        """
        if not self.emotions:
            if any(name not in (None, "") for name in names):
                raise ValueError('This speaker is not grounded on emotions. Leave the emotion out, or pass "".')
            return None
        ids = {_letters(name): index for index, name in enumerate(self.emotions)}
        numbers = (name.tolist() if name is not None and hasattr(name, "tolist") else name for name in names)
        names = [self.emotions[name] if type(name) is int and 0 <= name < len(ids) else name for name in numbers]
        for name in names or [None]:
            if _letters(name) not in ids:
                problem = f"Unknown emotion {name!r}" if name else "This speaker needs an emotion"
                raise ValueError(f"{problem}. Choose one of: {', '.join(self.emotions)}.")
        return torch.tensor([ids[_letters(name)] for name in names])

    def post_process_image_text_to_text(
        self, generated_outputs: Any, skip_special_tokens: bool = True, **kwargs: Any
    ) -> list[str]:
        """Decode captions for the pipeline. It puts the emotion right before each, so they start with a space.

        Args:
            generated_outputs: The token ids from `generate`.
            skip_special_tokens: Leave out the special tokens, such as those for the start, the end and padding.
            **kwargs: Options for the tokenizer's `batch_decode`.
        """
        captions = self.tokenizer.batch_decode(generated_outputs, skip_special_tokens=skip_special_tokens, **kwargs)
        return [f" {caption}" if caption and self.emotions else caption for caption in captions]


class PatchM2Processor(SpeakerProcessor):
    """The processor of Patch-M², whose detector sees the image at a size of its own."""

    def __init__(
        self, image_processor: Any, tokenizer: Any, region_image_processor: Any, emotions: list[str] | None = None
    ) -> None:
        """`AutoProcessor.from_pretrained` loads that of a trained speaker.

        Args:
            image_processor: Turns images into the encoder's `pixel_values`.
            tokenizer: Turns captions into ids and back.
            region_image_processor: Turns images into the detector's `region_pixel_values`.
            emotions: The emotions' names in the order of their ids, or `None` for a plain speaker.
        """
        self.emotions = emotions
        ProcessorMixin.__init__(self, image_processor, tokenizer, region_image_processor)


def pixel_values(image_processor: Any, images: Any) -> torch.Tensor:
    """Before 0.27 torchvision lacks Lanczos, the authors' filter, and transformers would take bicubic in its place."""
    lanczos = isinstance(image_processor, ViTImageProcessor) and image_processor.resample == Image.Resampling.LANCZOS
    if not lanczos or is_torchvision_greater_or_equal("0.27"):
        return image_processor(images, return_tensors="pt").pixel_values
    size = image_processor.size["width"], image_processor.size["height"]
    pictures = map(load_image, images if isinstance(images, list) else [images])
    resized = [picture.resize(size, Image.Resampling.LANCZOS) for picture in pictures]
    return image_processor(resized, do_resize=False, return_tensors="pt").pixel_values


def _decoded(images: Any) -> Any:
    """Image processors take no bytes, and would divide floats from 0 to 1 by 255 once more."""
    if isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4:
        return list(map(_decoded, images))
    if isinstance(images, dict):  # as `datasets` keeps an image
        images = images.get("bytes") or images["path"]
    if isinstance(images, bytes):
        images = ImageOps.exif_transpose(Image.open(io.BytesIO(images)))
    elif hasattr(images, "ndim"):
        images = to_pil_image(images[..., None] if images.ndim == 2 else images)
    return images.convert("RGB") if isinstance(images, Image.Image) else images


def _letters(name: object) -> str:
    return re.sub(r"[\s_-]+", "", str(name).lower())
