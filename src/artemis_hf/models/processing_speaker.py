"""Turns images, emotions and captions into a speaker's inputs."""

import base64
import io
import os
import re
from collections.abc import Sequence
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps
from transformers import BatchFeature, ProcessorMixin, ViTImageProcessor
from transformers.image_utils import ImageInput
from transformers.utils import is_torchvision_greater_or_equal

try:
    from pillow_heif import register_heif_opener
except ImportError:  # a checkpoint loads without it, and then reads no HEIF
    pass
else:
    register_heif_opener()

_MESSAGE = "user: "
_CHAT_TEMPLATE = """\
{%- set parts = messages | map(attribute="content") | reject("string") | sum(start=[]) -%}
{%- if parts | selectattr("type", "eq", "image") | list | length != 1 or messages[-1].role != "user" -%}
    {{- raise_exception("A speaker takes a chat that has one image and ends with the user's message.") -}}
{%- endif -%}
{%- set content = messages[-1].content -%}
user: {{ content if content is string else content | selectattr("type", "eq", "text") | join(" ", "text") }}"""


class SpeakerProcessor(ProcessorMixin):
    """An image processor, a word-level tokenizer, and the emotions of a grounded speaker.

    Args:
        image_processor: Turns images into the encoder's `pixel_values`.
        tokenizer: Turns captions into ids and back.
        emotions: The emotions' names in the order of their ids, or `None` for a plain speaker.
        chat_template: By default, it gives the text of the user's last message, which names the emotion.
    """

    image_processor: Any
    tokenizer: Any

    def __init__(
        self, image_processor: Any, tokenizer: Any, emotions: list[str] | None = None, chat_template: str | None = None
    ) -> None:
        self.emotions = emotions
        super().__init__(image_processor, tokenizer, chat_template=chat_template or _CHAT_TEMPLATE)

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
            images: One image or a list. Each is a path, a URL, an open file, bytes, a PIL image, an array or a tensor.
            text: The emotion, by name or id: one for all images, one for each, or several for a single image. A plain
                speaker takes none, or `""`. What `apply_chat_template` makes of a chat also serves.
            text_target: The captions to learn from, one for each image.
            return_tensors: The kind of tensors to return.
            **text_options: Options for the tokenizer, such as `truncation`. It always pads on the right.

        Returns:
            The `pixel_values` and `input_ids`, a grounded speaker's `emotion_ids`, and with captions, `labels`.
        """
        if images is None:
            raise ValueError("A speaker needs an image. Pass `images`.")
        inputs = self.pixels(images)
        given = text.tolist() if text is not None and hasattr(text, "tolist") else text
        names = [given] if given is None or isinstance(given, str | int) else list(given)
        if (emotion_ids := self.emotion_ids([self._asked(name) for name in names])) is not None:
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
        images = [_as_rgb(picture) for picture in _listed(images)]
        return {
            name.replace("image_processor", "pixel_values"): pixel_values(getattr(self, name), images)
            for name in self.get_attributes()
            if name.endswith("image_processor")
        }

    def emotion_ids(self, names: Sequence[str | int | None]) -> torch.Tensor | None:
        """Look up the ids of emotions. A plain speaker gives `None`.

        Args:
            names: Their names, whatever the case or separators, or their ids.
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

    def _asked(self, text: Any) -> Any:
        """A chat message can name its emotion within a sentence, and a plain speaker does not read it."""
        if not (isinstance(text, str) and text.startswith(_MESSAGE)):
            return text
        if not self.emotions:
            return None
        message = text.removeprefix(_MESSAGE).strip()
        if _letters(message) in map(_letters, self.emotions):
            return message
        named = [name for name in self.emotions if _spaced(name) in _spaced(message)]
        if len(named) != 1:
            raise ValueError(f"The message {message!r} must name exactly one of: {', '.join(self.emotions)}.")
        return named[0]


class PatchM2Processor(SpeakerProcessor):
    """The processor of Patch-M², whose detector sees the image at a size of its own.

    Args:
        image_processor: Turns images into the encoder's `pixel_values`.
        tokenizer: Turns captions into ids and back.
        region_image_processor: Turns images into the detector's `region_pixel_values`.
        emotions: As in `SpeakerProcessor`.
        chat_template: As in `SpeakerProcessor`.
    """

    def __init__(
        self,
        image_processor: Any,
        tokenizer: Any,
        region_image_processor: Any,
        emotions: list[str] | None = None,
        chat_template: str | None = None,
    ) -> None:
        self.emotions = emotions
        parts = image_processor, tokenizer, region_image_processor
        ProcessorMixin.__init__(self, *parts, chat_template=chat_template or _CHAT_TEMPLATE)


def pixel_values(image_processor: Any, images: Any) -> torch.Tensor:
    """Before 0.27 torchvision lacks Lanczos, the authors' filter, and transformers would take bicubic in its place."""
    lanczos = isinstance(image_processor, ViTImageProcessor) and image_processor.resample == Image.Resampling.LANCZOS
    if not lanczos or is_torchvision_greater_or_equal("0.27"):
        return image_processor(images, return_tensors="pt").pixel_values
    size = image_processor.size["width"], image_processor.size["height"]
    pictures = images if isinstance(images, list) else [images]
    resized = [picture.resize(size, Image.Resampling.LANCZOS) for picture in pictures]
    return image_processor(resized, do_resize=False, return_tensors="pt").pixel_values


def _letters(name: object) -> str:
    return re.sub(r"[\s_-]+", "", str(name).lower())


def _spaced(text: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {text.lower()} ")


def _listed(images: Any) -> list[Any]:
    if isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4:
        return [picture for each in images for picture in _listed(each)]
    return [images]


def _as_rgb(picture: Any) -> Image.Image:
    """Upright, in 8 bits and on white. It mirrors artemis-hf's `data.images.as_rgb`, which saved code cannot import."""
    if isinstance(picture, dict):  # as `datasets` keeps an image
        picture = picture.get("bytes") or picture["path"]
    if isinstance(picture, str) and not os.path.exists(picture):  # noqa: PTH110 (Path fails on a long URL)
        picture = _fetched(picture)
    if isinstance(picture, bytes | bytearray | memoryview):
        picture = io.BytesIO(picture)
    if isinstance(picture, torch.Tensor):
        picture = (picture.float() if picture.is_floating_point() else picture).numpy(force=True)
    if isinstance(picture, np.ndarray):
        picture = _from_array(picture)
    with picture.copy() if isinstance(picture, Image.Image) else Image.open(picture) as image:
        return _upright_rgb(image)


def _fetched(address: str) -> bytes:
    """From a URL or base64, which transformers' processors take."""
    if address.startswith(("http://", "https://", "data:")):
        with urlopen(Request(address, headers={"User-Agent": "artemis-hf"}), timeout=60) as response:
            return response.read()
    if not re.fullmatch(r"[A-Za-z0-9+/\s]{64,}[=\s]*", address):
        raise ValueError(f"There is no image {address}. Give a path or a URL.")
    return base64.b64decode(address)


def _upright_rgb(image: Image.Image) -> Image.Image:
    deep = 16 in getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, ())
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips at 255
        values, hidden = np.asarray(image), image.info.get("transparency")
        grey = _eight_bits(values, (65535,) if image.mode.startswith("I;16") else (1, 255, 65535))
        if hidden is not None:
            grey[values == hidden] = 255
        image = Image.fromarray(grey)
    elif deep and image.mode == "RGB" and np.asarray(image).max() < 16:  # Pillow has kept only the high bytes
        image = ImageOps.autocontrast(image, preserve_tone=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _eight_bits(pixels: np.ndarray, whites: Sequence[int]) -> np.ndarray:
    """By the first white point that about fits, or by the brightest value where a scanner used few of the bits."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    darkest, brightest = float(values.min()), float(values.max())
    white = next((white for white in whites if brightest <= 1.25 * white), brightest)
    if darkest < brightest and (0 < brightest < white / 16 or brightest in (2**13 - 1, 2**14 - 1, 2**15 - 1)):
        white = brightest
    return (values * (255 / white)).clip(0, 255).round().astype(np.uint8)


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or pixels.min() < -0.25:
        raise ValueError("An image's array is [height, width] with any 1, 3 or 4 channels, and is not normalised.")
    if pixels.dtype != np.uint8:
        pixels = _eight_bits(pixels, (1, 255, 65535) if pixels.dtype.kind in "bf" else (255, 65535))
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
