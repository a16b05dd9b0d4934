"""The meshed-memory transformer (Cornia et al., 2020), and the ArtEmis v2.0 paper's variant with patches.

Every sublayer is LayerNorm(x + dropout(f(x))).
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, pad, scaled_dot_product_attention
from transformers import initialization as init

from .configuration_speaker import M2Config, PatchM2Config
from .modeling_encoder import encoders_of
from .modeling_speaker import Decoded, SpeakerModel

_OUTPUT_GAIN = 4  # the layers' output has unit spread, and would drown the emotion's vector


def attention_weights(query: Tensor, keys: Tensor, visible: Tensor) -> Tensor:
    return (query @ keys.mT * query.shape[-1] ** -0.5).masked_fill(~visible, -torch.inf).softmax(-1)


def attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    """Fused attention, but for its bf16 backward pass on a CPU, which is five times slower at these sizes."""
    if query.is_cpu and query.requires_grad and query.dtype == torch.bfloat16:
        return attention_weights(query, keys, visible).to(values.dtype) @ values
    return scaled_dot_product_attention(query, keys, values, visible)


def _by_rows(layer: nn.Module, states: Tensor) -> Tensor:
    """An 8-bit layer takes at most three dimensions."""
    return layer(states.flatten(0, -2)).unflatten(0, states.shape[:-1])


class Attention(nn.Module):
    """The projections around an attention, whose keys and values each layer finds in its own way."""

    def __init__(self, config: M2Config) -> None:
        super().__init__()
        size, self.heads = config.hidden_size, config.num_attention_heads
        self.query, self.key, self.value, self.output = (nn.Linear(size, size) for _ in range(4))
        self.dropout = config.dropout
        self.norm = nn.LayerNorm(size)

    def split(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.heads, -1)).transpose(-3, -2)  # [..., heads, positions, head size]

    def finish(self, states: Tensor, attended: Tensor) -> Tensor:
        update = _by_rows(self.output, attended.transpose(-3, -2).flatten(-2))
        return self.norm(states + dropout(update, self.dropout, self.training))


class FeedForward(nn.Module):
    def __init__(self, config: M2Config) -> None:
        super().__init__()
        self.expand = nn.Linear(config.hidden_size, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, config.hidden_size)
        self.dropout = config.dropout
        self.norm = nn.LayerNorm(config.hidden_size)

    def forward(self, states: Tensor) -> Tensor:
        update = self.contract(dropout(self.expand(states).relu(), self.dropout, self.training))
        return self.norm(states + dropout(update, self.dropout, self.training))


class MemoryEncoderLayer(nn.Module):
    def __init__(self, config: M2Config) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.memory_keys = nn.Parameter(torch.empty(1, config.memory_slots, config.hidden_size))
        self.memory_values = nn.Parameter(torch.empty(1, config.memory_slots, config.hidden_size))
        self.feed_forward = FeedForward(config)

    def forward(self, states: Tensor, visible: Tensor) -> Tensor:
        """`states` is [images, vectors, size], and `visible` [images, 1, 1, vectors]."""
        attention, slots = self.attention, self.memory_keys.shape[1]
        query = attention.split(attention.query(states))

        def with_memory(image: Tensor, memory: Tensor) -> Tensor:
            return attention.split(torch.cat([image, memory.to(image.dtype).expand(len(image), -1, -1)], dim=1))

        keys = with_memory(attention.key(states), self.memory_keys * query.shape[-1] ** 0.5)
        values = with_memory(attention.value(states), self.memory_values * slots**0.5)
        attended = attend(query, keys, values, pad(visible, (0, slots), value=True))
        return self.feed_forward(attention.finish(states, attended))


class MeshedDecoderLayer(nn.Module):
    """Attends to every encoder layer with the same weights, and adds up the results through one gate each."""

    def __init__(self, config: M2Config) -> None:
        super().__init__()
        size = config.hidden_size
        self.self_attention = Attention(config)
        self.cross_attention = Attention(config)
        self.gates = nn.ModuleList(nn.Linear(2 * size, size) for _ in range(config.encoder_layers))
        self.feed_forward = FeedForward(config)

    def read_image(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and values, [images, levels * heads, vectors, head size]: the levels pass for more heads."""
        cross = self.cross_attention
        keys, values = (cross.split(_by_rows(layer, levels)).flatten(1, 2) for layer in (cross.key, cross.value))
        return keys, values

    def forward(
        self, states: Tensor, image: tuple[Tensor, ...], visible: Tensor, past: tuple[Tensor, ...], weigh: bool
    ) -> tuple[Tensor, tuple[Tensor, Tensor], Tensor | None]:
        """The new states, the keys and values of all words so far, and with `weigh`, the attention on the image."""
        states, present = self._read_words(states, past)
        cross, (keys, values), levels = self.cross_attention, image, len(self.gates)
        words = states.reshape(len(keys), -1, states.shape[-1])  # an image's sequences end to end: they share its keys
        query = cross.split(cross.query(words)).repeat(1, levels, 1, 1)
        attended = attend(query, keys, values, visible).unflatten(1, (levels, -1))
        seen = cross.finish(words[:, None], attended).unbind(1)
        gated = (
            gate(torch.cat([words, level], -1)).sigmoid() * level for gate, level in zip(self.gates, seen, strict=True)
        )
        output = self.feed_forward(torch.stack(list(gated)).sum(0) / levels**0.5).view_as(states)
        weights = attention_weights(query, keys, visible).mean(1).view(*states.shape[:2], -1) if weigh else None
        return output, present, weights

    def _read_words(self, states: Tensor, past: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        own, steps = self.self_attention, states.shape[1]
        query, keys, values = (own.split(project(states)) for project in (own.query, own.key, own.value))
        if past:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        earlier = torch.ones(steps, keys.shape[2], dtype=torch.bool, device=states.device).tril(keys.shape[2] - steps)
        return own.finish(states, attend(query, keys, values, earlier)), (keys, values)


class Positions(nn.Module):
    """Row 0 is the authors' row for padding, which nothing reads."""

    weight: Tensor

    def __init__(self, config: M2Config) -> None:
        super().__init__()
        table = torch.empty(config.max_positions + 1, config.hidden_size)
        self.weight = nn.Parameter(table) if config.train_positions else nn.Buffer(table)

    def forward(self, start: int, steps: int) -> Tensor:
        rows = torch.arange(start + 1, start + steps + 1, device=self.weight.device)
        return self.weight[rows.clamp(max=len(self.weight) - 1)]


class M2Model(SpeakerModel):
    """M²: a transformer over detected regions, with learnt memory and a gated view of every encoder layer.

    Args:
        config: Its settings.
    """

    config: M2Config
    has_attention = True
    quick_beams = True

    def __init__(self, config: M2Config) -> None:
        super().__init__(config)
        size, emotions = config.hidden_size, len(config.emotions or ())
        self.projections = nn.ModuleList(
            nn.Linear(encoder.description["size"], size) for encoder in encoders_of(self).values()
        )
        # Appending a vector to every feature equals adding its own projection to theirs.
        self.emotion_embedding = nn.Linear(emotions, config.emotion_size) if emotions else None
        self.emotion_projection = nn.Linear(config.emotion_size, size, bias=False) if emotions else None
        self.input_norm = nn.LayerNorm(size)
        self.encoder_layers = nn.ModuleList(MemoryEncoderLayer(config) for _ in range(config.encoder_layers))
        self.word_embedding = nn.Embedding(config.vocab_size, size)
        self.positions = Positions(config)
        self.decoder_layers = nn.ModuleList(MeshedDecoderLayer(config) for _ in range(config.num_hidden_layers))
        self.emotion_output = nn.Linear(emotions, size, bias=False) if emotions and config.direct_emotion else None
        self.lm_head = nn.Linear(size, config.vocab_size, bias=config.output_bias)
        self.post_init()

    def build_memory(self, features: list[Tensor], emotion: Tensor | None) -> tuple[Tensor, ...]:
        visible, levels = self._encode(features, emotion)
        decoder_layers: Any = self.decoder_layers
        tone = [] if self.emotion_output is None else [self.emotion_output(emotion)]
        return visible, *(tensor for layer in decoder_layers for tensor in layer.read_image(levels)), *tone

    def _encode(self, features: list[Tensor], emotion: Tensor | None) -> tuple[Tensor, Tensor]:
        config = self.config
        visible = torch.cat([part.any(-1) for part in features], dim=1)[:, None, None]  # [images, 1, 1, vectors]
        # An image with no region at all must still give its words something to attend to.
        visible = visible | ~visible.any(-1, keepdim=True) | (not config.mask_padding)
        states = torch.cat([project(part) for project, part in zip(self.projections, features, strict=True)], dim=1)
        if self.emotion_embedding is not None and self.emotion_projection is not None:
            states = states + self.emotion_projection(self.emotion_embedding(emotion))[:, None]
        levels = [self.input_norm(dropout(states.relu(), config.dropout, self.training))]
        for layer in self.encoder_layers:
            levels.append(layer(levels[-1], visible))
        return visible, torch.stack(levels[1:], dim=1)  # [images, levels, vectors, size]

    def decode(
        self, input_ids: Tensor, memory: tuple[Tensor, ...], state: tuple[Tensor, ...] | None, attention: bool
    ) -> Decoded:
        visible, image, past = memory[0], memory[1:], state or ()
        states = self.word_embedding(input_ids) + self.positions(past[0].shape[2] if past else 0, input_ids.shape[1])
        per_image = len(states) // len(visible)
        tone = 0 if self.emotion_output is None else memory[-1].repeat_interleave(per_image, 0)[:, None]
        states = states + tone
        kept: list[Tensor] = []
        for index, layer in enumerate(self.decoder_layers):
            pair = slice(2 * index, 2 * index + 2)
            states, present, weights = layer(states, image[pair], visible, past[pair], attention)
            kept += present
        # The attention is the last layer's, averaged over its heads and the encoder's levels.
        return Decoded(states + _OUTPUT_GAIN * tone, tuple(kept), weights)

    def generate(self, *args: Any, **kwargs: Any) -> Any:
        output = super().generate(*args, **kwargs)
        if self.config.collapse_repeats:
            for row in output if isinstance(output, Tensor) else output.sequences:
                words = row.unique_consecutive()
                row.fill_(self.config.pad_token_id or 0)[: len(words)] = words
        return output

    def _init_weights(self, module: nn.Module) -> None:
        if not isinstance(module, nn.Linear | nn.Embedding | Positions | MemoryEncoderLayer):
            super()._init_weights(module)
            return
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            if tensor.ndim > 1:
                init.xavier_uniform_(tensor)
            else:
                init.zeros_(tensor)


class PatchM2Model(M2Model):
    """Patch-M²: M² over a grid of patches as well as detected regions, since many paintings show no objects."""

    config: PatchM2Config
    streams = ("", "region_")
