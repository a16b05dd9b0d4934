"""Settings of the nearest-neighbour speaker."""

from typing import Any

from huggingface_hub.dataclasses import strict

from .configuration_speaker import SpeakerConfig


@strict
class NearestNeighbourConfig(SpeakerConfig):
    """The settings of `NearestNeighbourModel`, beside those of `SpeakerConfig`. Training sets the `stored_` counts.

    Args:
        neighbours: How many of the nearest training paintings to draw a caption from.
        distance: `cosine` or `euclidean`, on the encoder's first vector.
        draw_seed: With the neighbours, it decides the draw, so that an image always gets the same caption.
        ban_echo: It is off here, so that a caption is repeated word for word.
        stored_paintings: How many training paintings the checkpoint holds.
        stored_captions: How many captions it holds.
        stored_tokens: How many tokens those captions have in all.
    """

    model_type = "artemis_nearest_neighbour"

    neighbours: int = 3
    distance: str = "cosine"
    draw_seed: int = 1234
    ban_echo: bool = False
    stored_paintings: int = 0
    stored_captions: int = 0
    stored_tokens: int = 0

    def __post_init__(self, **kwargs: Any) -> None:
        if self.distance not in ("cosine", "euclidean") or self.neighbours < 1:
            raise ValueError("`distance` must be cosine or euclidean, and `neighbours` at least 1.")
        if self.listener:
            raise ValueError("The nearest neighbour repeats whole captions, so it has no use for a listener.")
        super().__post_init__(**kwargs)
