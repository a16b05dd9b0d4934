"""Settings of the meshed-memory transformer speakers."""

from typing import Any

from huggingface_hub.dataclasses import strict

from .configuration_speaker import SpeakerConfig


@strict
class M2Config(SpeakerConfig):
    """The settings of `M2Model`, beside those of `SpeakerConfig`. The defaults are the ArtEmis authors' sizes.

    Args:
        hidden_size: The width of every layer. The number of heads must divide it.
        num_attention_heads: The number of heads in each attention.
        intermediate_size: The inner width of the feed-forward layers.
        encoder_layers: The number of layers that encode the image's features.
        num_hidden_layers: The number of the decoder's layers.
        memory_slots: The number of learnt keys and values that each encoder layer attends to beside the image.
        emotion_size: The size of the emotion vector that is appended to every feature.
        direct_emotion: Also add a vector for the emotion to the decoder's input and output, as the authors do not.
        max_positions: The number of word positions. Words beyond it share the last one.
        dropout: Dropout in every layer.
        train_positions: Learn the table of positions. The authors' table is random and frozen.
        mask_padding: Ignore all-zero feature vectors. The authors' code means to, but never does.
        collapse_repeats: Merge adjacent equal words after generating, as the authors do.
        output_bias: Give the output layer a bias. The authors' has none.
    """

    model_type = "artemis_m2"

    hidden_size: int = 512
    num_attention_heads: int = 8
    intermediate_size: int = 2048
    encoder_layers: int = 3
    num_hidden_layers: int = 3
    memory_slots: int = 40
    emotion_size: int = 10
    direct_emotion: bool = False
    max_positions: int = 54
    dropout: float | int = 0.1
    train_positions: bool = False
    mask_padding: bool = True
    collapse_repeats: bool = False
    output_bias: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"hidden_size {self.hidden_size} does not divide into {self.num_attention_heads} heads.")


@strict
class PatchM2Config(M2Config):
    """The settings of `PatchM2Model`, beside those of `M2Config`. Its `encoder` gives the patches.

    Args:
        region_encoder: The description of the encoder that gives the regions, which training writes.
    """

    model_type = "artemis_patch_m2"

    region_encoder: dict[str, Any] | None = None
