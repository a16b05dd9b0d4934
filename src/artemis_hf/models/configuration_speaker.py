"""Settings that every speaker shares."""

import math
from typing import Any, ClassVar

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

FORMAT_VERSION = 1


@strict
class SpeakerConfig(PreTrainedConfig):
    """The settings that every speaker has. A recipe sets them under `config`.

    Args:
        format_version: The version of the checkpoint's format. One newer than this package reads is refused.
        encoder: The description of the image encoder, which training writes.
        emotions: The emotions that the speaker is grounded on, in the order of their ids, or `None` for a plain one.
        vocab_size: The number of tokens, the special ones included.
        num_hidden_layers: The number of the decoder's layers, for a speaker that can have several.
        standardize: Shift and scale features by their mean and spread over the training paintings.
        feature_dropout: Dropout on the features.
        emotion_dropout: The share of training captions that are shown no emotion, which `emotion_scale` needs.
        image_dropout: The share that are shown an average image, which `image_scale` needs.
        emotion_scale: Above 1, `generate` prefers words that are likelier with the emotion than without it.
        image_scale: The same for the image. Both are classifier-free guidance, and 1 is none.
        plausibility: Only a word that is at least this likely, beside the likeliest, can be guided past that one.
        beam_temperature: Divides the logits in beam search. The stock `temperature` acts on sampling alone.
        ban_echo: Never generate "X and X". It needs `and_token_id`.
        listener: Count a listener from the training set, and let it steer `generate`.
        painting_guidance: How strongly the listener steers towards the words that people use for such a painting.
        emotion_guidance: How strongly it steers towards words that give the emotion away.
        length_guidance: What it pays for each word up to the training captions' median length.
        pad_token_id: The id of the padding token.
        bos_token_id: The id of the start token.
        eos_token_id: The id of the end token.
        and_token_id: The id of the word "and".
        synthetic: Whether the speaker was trained on the synthetic gallery.
    """

    trained: ClassVar[bool] = True  # unlike a chat model that is only prompted
    keys_to_ignore_at_inference: ClassVar[list[str]] = ["cache", "token_loss", "penalty", "caption_losses"]

    format_version: int = FORMAT_VERSION
    encoder: dict[str, Any] | None = None
    emotions: list[str] | None = None
    vocab_size: int = 4
    num_hidden_layers: int = 1
    standardize: bool = False
    feature_dropout: float | int = 0.0
    emotion_dropout: float | int = 0.0
    image_dropout: float | int = 0.0
    emotion_scale: float | int = 1.0
    image_scale: float | int = 1.0
    plausibility: float | int = 0.1
    beam_temperature: float | int = 1.0
    ban_echo: bool = True
    listener: bool = False
    painting_guidance: float | int = 350.0
    emotion_guidance: float | int = 1.8
    length_guidance: float | int = 1.6
    pad_token_id: int | None = 0
    bos_token_id: int | None = 1
    eos_token_id: int | None = 2
    and_token_id: int | None = None
    synthetic: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This speaker has format version {self.format_version}, and this artemis-hf reads up to "
                f"{FORMAT_VERSION}. Upgrade artemis-hf."
            )
        for name, value in vars(self).items():
            if name.endswith(("dropout", "plausibility")) and not isinstance(value, bool) and not 0 <= value < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value}.")
            if name.endswith(("_size", "_layers", "_heads", "max_positions", "_temperature")) and value <= 0:
                raise ValueError(f"{name} must be above 0, not {value}.")
            if name.endswith("_guidance") and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be 0 or more, not {value}.")
            if name in ("emotion_scale", "image_scale") and not 1 <= value < math.inf:
                raise ValueError(f"{name} must be 1 or more, not {value}.")
        super().__post_init__(**kwargs)
        # `save_pretrained` adds the entry for AutoModel alone, and the pipeline asks for this one.
        if self.model_type:
            module = type(self).__module__.rpartition(".")[2].replace("configuration_", "modeling_")
            model = f"{module}.{type(self).__name__.removesuffix('Config')}Model"
            self.auto_map = {"AutoModelForImageTextToText": model, **getattr(self, "auto_map", {})}
