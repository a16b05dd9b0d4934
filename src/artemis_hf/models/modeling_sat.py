"""The speaker of Xu et al. (2015), as the ArtEmis authors built it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout
from transformers import initialization as init

from .configuration_speaker import SatConfig
from .modeling_speaker import Decoded, SpeakerModel

_EMOTION_GAIN = 4  # one input among hundreds would take many epochs to be heard


class SatModel(SpeakerModel):
    """Show, Attend and Tell: an LSTM that attends to a part of the image for each word.

    Args:
        config: Its settings.
    """

    config: SatConfig
    has_attention = True
    quick_beams = True

    def __init__(self, config: SatConfig) -> None:
        super().__init__(config)
        assert config.encoder is not None
        feature_size, hidden_size, emotions = config.encoder["size"], config.hidden_size, len(config.emotions or ())
        self.word_embedding = nn.Embedding(config.vocab_size, config.word_size)
        direct = emotions and config.direct_emotion
        self.emotion_embedding = nn.Linear(emotions, emotions) if emotions and not direct else None
        self.initial_hidden = nn.Linear(feature_size, hidden_size)
        self.initial_cell = nn.Linear(feature_size, hidden_size)
        self.attention_key = nn.Linear(feature_size, config.attention_size)
        self.attention_query = nn.Linear(hidden_size, config.attention_size)
        self.attention_score = nn.Linear(config.attention_size, 1)
        self.context_gate = nn.Linear(hidden_size, feature_size)
        # The LSTM cell, cut by input, so that the part that does not recur is computed for all steps at once.
        self.lstm_word = nn.Linear(config.word_size, 4 * hidden_size)
        self.lstm_emotion = nn.Linear(emotions, 4 * hidden_size, bias=False) if emotions else None
        self.lstm_context = nn.Linear(feature_size, 4 * hidden_size, bias=False)
        self.lstm_hidden = nn.Linear(hidden_size, 4 * hidden_size)
        self.context_output = nn.Linear(feature_size, hidden_size) if config.deep_output else None
        self.emotion_output = nn.Linear(emotions, hidden_size, bias=False) if direct else None
        self.lm_head = nn.Linear(hidden_size, config.vocab_size)
        self.post_init()

    def build_memory(self, features: list[Tensor], emotion: Tensor | None) -> tuple[Tensor, ...]:
        values = features[0]  # [images, vectors, size]
        keys, mean = self.attention_key(values), values.mean(1)
        mood, tone = keys.new_zeros(len(keys), 1), []  # what the emotion adds to the gates, and to the output
        if emotion is not None and self.lstm_emotion is not None and self.emotion_output is not None:
            mood, tone = self.lstm_emotion(emotion * _EMOTION_GAIN), [self.emotion_output(emotion)]
        elif self.emotion_embedding is not None and self.lstm_emotion is not None:
            mood = self.lstm_emotion(self.emotion_embedding(emotion).relu())
        return keys, values.to(keys.dtype), mood, self.initial_hidden(mean), self.initial_cell(mean), *tone

    def decode(
        self, input_ids: Tensor, memory: tuple[Tensor, ...], state: tuple[Tensor, ...] | None, attention: bool
    ) -> Decoded:
        keys, values, mood, first_hidden, first_cell, *tone = memory
        per_image = len(input_ids) // len(keys)
        hidden, cell = state or [tensor.repeat_interleave(per_image, dim=0) for tensor in (first_hidden, first_cell)]
        words = dropout(self.word_embedding(input_ids.T), self.config.word_dropout, self.training)
        inputs = self.lstm_word(words) + mood.repeat_interleave(per_image, dim=0)  # [steps, sequences, 4 * hidden]

        steps = []
        for step_input in inputs:
            context, weight = self._attend(hidden, keys, values)
            gates = step_input + self.lstm_context(context) + self.lstm_hidden(hidden)
            write, keep, content, show = gates.chunk(4, dim=1)
            cell = keep.sigmoid() * cell + write.sigmoid() * content.tanh()
            hidden = show.sigmoid() * cell.tanh()
            if self.config.recurrent_dropout:
                hidden = dropout(hidden, self.config.dropout, self.training)
            steps.append((hidden, context, weight))
        hiddens, contexts, weights = (torch.stack(each) for each in zip(*steps, strict=True))

        output = hiddens.transpose(0, 1)
        if tone:
            output = output + tone[0].repeat_interleave(per_image, dim=0)[:, None]
        if self.context_output is not None:
            output = output + self.context_output(contexts).transpose(0, 1)
        if not self.config.recurrent_dropout:
            output = dropout(output, self.config.dropout, self.training)
        return Decoded(output.contiguous(), (hiddens[-1], cell), weights.transpose(0, 1))

    def penalty(self, decoded: Decoded, predicted: Tensor) -> Tensor:
        # The doubly stochastic loss: over a caption, every vector should get the same attention.
        assert decoded.attention is not None
        received = (decoded.attention[:, : predicted.shape[1]].float() * predicted[..., None]).sum(1)
        fair_share = predicted.sum(1, keepdim=True) / received.shape[1]
        return self.config.attention_penalty * (received - fair_share).square().mean()

    def _attend(self, hidden: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        query = self.attention_query(hidden).unflatten(0, (len(keys), -1))  # [images, sequences each, size]
        if torch.is_grad_enabled():
            energy = (keys[:, None] + query[:, :, None]).relu_()  # [images, sequences each, vectors, size]
        else:  # one pass for two: it lacks the query, which is the same for every vector and lost in the softmax
            energy = torch.maximum(keys[:, None], -query[:, :, None])
        scores = self.attention_score(energy.flatten(0, 1))  # an 8-bit layer takes at most three dimensions
        weight = scores.view(energy.shape[:3]).softmax(-1)
        context = torch.bmm(weight, values).flatten(0, 1)
        return self.context_gate(hidden).sigmoid() * context, weight.flatten(0, 1)

    def _init_weights(self, module: nn.Module) -> None:
        """PyTorch's defaults, but for the word matrices, as the authors have it."""
        if not isinstance(module, nn.Linear | nn.Embedding):
            super()._init_weights(module)
            return
        if module in (self.word_embedding, self.lm_head) or isinstance(module, nn.Embedding):
            bound = 0.1
        elif module in (self.lstm_word, self.lstm_emotion, self.lstm_context, self.lstm_hidden):
            bound = self.config.hidden_size**-0.5
        else:
            bound = module.in_features**-0.5
        for parameter in module.parameters():
            init.uniform_(parameter, -bound, bound)
