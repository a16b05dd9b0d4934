"""Settings of the speaker that writes with a pretrained language model."""

import math
from typing import Any

from huggingface_hub.dataclasses import strict

from .configuration_speaker import SpeakerConfig


@strict
class LmConfig(SpeakerConfig):
    """The settings of `LmModel`, beside those of `SpeakerConfig`. Training sets the `stored_` fields.

    Args:
        language_model: The Hub id or folder of the causal language model that training starts from.
        lessons: How many of the best training captions the language model learns from. The planner counts them all.
        zero_shot: Let the text tower of a SigLIP encoder help to say which words are in the picture.
        candidates: How many sentences are written, each from its own plan, for one caption.
        painting_weight: In the choice among them, what words that people use for such a painting are worth.
        emotion_weight: What the log-probability of the emotion that was asked for is worth.
        invention_weight: What it costs to name something that the picture does not support.
        standardize: Shift and scale features by their mean and spread over the training paintings.
        stored_language_model: The language model's own configuration.
        stored_tokenizer_bytes: The size of the tokenizer, which is kept among the weights.
        stored_words: The words that the planner knows.
        stored_links: The words, such as "because" and "like", by which a plan can tie a sight to a feeling.
        stored_usual_length: The median length of a training caption, in words.
    """

    model_type = "artemis_lm"

    language_model: str = "HuggingFaceTB/SmolLM2-135M"
    lessons: int = 15000
    zero_shot: bool = True
    candidates: int = 5
    painting_weight: float | int = 4.0
    emotion_weight: float | int = 0.5
    invention_weight: float | int = 0.4
    standardize: bool = True
    stored_language_model: dict[str, Any] | None = None
    stored_tokenizer_bytes: int = 0
    stored_words: list[str] | None = None
    stored_links: list[str] | None = None
    stored_usual_length: int = 0

    def __post_init__(self, **kwargs: Any) -> None:
        if self.lessons < 1 or self.candidates < 1:
            raise ValueError("`lessons` and `candidates` must be at least 1.")
        for name in ("painting_weight", "emotion_weight", "invention_weight"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be 0 or more, not {getattr(self, name)}.")
        if self.listener or self.emotion_dropout or self.emotion_scale > 1 or self.image_scale > 1:
            raise ValueError("This speaker chooses among whole sentences, so it has no listener and no guidance.")
        super().__post_init__(**kwargs)
