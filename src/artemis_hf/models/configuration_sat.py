"""Settings of the Show, Attend and Tell speaker."""

from huggingface_hub.dataclasses import strict

from .configuration_speaker import SpeakerConfig


@strict
class SatConfig(SpeakerConfig):
    """The settings of `SatModel`, beside those of `SpeakerConfig`. The defaults are the ArtEmis authors' sizes.

    Args:
        word_size: The size of a word's embedding.
        hidden_size: The size of the LSTM's state.
        attention_size: The size of the attention's keys and queries.
        dropout: Dropout on the LSTM's output.
        recurrent_dropout: Feed the dropped output to the next step too, as the authors' in-place dropout does.
        word_dropout: Dropout on the word embeddings.
        deep_output: Predict a word from the attended features as well as from the LSTM's output.
        direct_emotion: Give each emotion its own vector in the gates and the output. The authors pass it through nine
            rectified units, where several emotions can become one.
        attention_penalty: The weight of the doubly stochastic loss, which spreads attention over the image.
    """

    model_type = "artemis_sat"

    word_size: int = 128
    hidden_size: int = 512
    attention_size: int = 512
    dropout: float | int = 0.1
    recurrent_dropout: bool = True
    word_dropout: float | int = 0.0
    deep_output: bool = False
    direct_emotion: bool = False
    attention_penalty: float | int = 1.0
