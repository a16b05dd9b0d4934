"""Settings of the meshed-memory transformer speakers."""

from typing import Any

from huggingface_hub.dataclasses import strict

from .configuration_speaker import SpeakerConfig


@strict
class M2Config(SpeakerConfig):
    """The defaults are the sizes of the ArtEmis authors' model.

    Args:
        num_hidden_layers: The decoder's layers.
        memory_slots: Learnt keys and values that each encoder layer attends to beside the image.
        emotion_size: The size of the emotion vector that is appended to every feature.
        direct_emotion: Also add a vector for the emotion to the decoder's input and output, as the authors do not.
        max_positions: Words beyond it share the last position.
        train_positions: The authors' position table is random and frozen.
        mask_padding: Ignore all-zero feature vectors. The authors' code means to, but never does.
        collapse_repeats: Merge adjacent equal words after generating, as the authors do.
        output_bias: The authors' output layer has none.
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
    """`encoder` gives the patches, and `region_encoder` the regions."""

    model_type = "artemis_patch_m2"

    region_encoder: dict[str, Any] | None = None
