"""The layers of the meshed-memory transformer. Every sublayer is LayerNorm(x + dropout(f(x)))."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .configuration_m2 import M2Config
from .modeling_operations import attend, attention_weights, dropout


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
        update = self.output(attended.transpose(-3, -2).flatten(-2))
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
        return cross.split(cross.key(levels)).flatten(1, 2), cross.split(cross.value(levels)).flatten(1, 2)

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
