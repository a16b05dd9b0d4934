"""The meshed-memory transformer (Cornia et al., 2020), and the ArtEmis v2.0 paper's variant with patches."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization as init

from .configuration_m2 import M2Config, PatchM2Config
from .modeling_m2_layers import MemoryEncoderLayer, MeshedDecoderLayer
from .modeling_operations import dropout
from .modeling_speaker import Decoded, SpeakerModel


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
    """M²: a transformer over detected regions, with learnt memory and a gated view of every encoder layer."""

    config: M2Config
    has_attention = True

    def __init__(self, config: M2Config) -> None:
        super().__init__(config)
        size, emotions = config.hidden_size, len(config.emotions or ())
        self.projections = nn.ModuleList(
            nn.Linear(getattr(config, f"{name}encoder")["size"], size) for name in self.streams
        )
        # Appending a vector to every feature equals adding its own projection to theirs.
        self.emotion_embedding = nn.Linear(emotions, config.emotion_size) if emotions else None
        self.emotion_projection = nn.Linear(config.emotion_size, size, bias=False) if emotions else None
        self.input_norm = nn.LayerNorm(size)
        self.encoder_layers = nn.ModuleList(MemoryEncoderLayer(config) for _ in range(config.encoder_layers))
        self.word_embedding = nn.Embedding(config.vocab_size, size)
        self.positions = Positions(config)
        self.decoder_layers = nn.ModuleList(MeshedDecoderLayer(config) for _ in range(config.num_hidden_layers))
        self.lm_head = nn.Linear(size, config.vocab_size, bias=config.output_bias)
        self.post_init()

    def remember(self, features: list[Tensor], emotion: Tensor | None) -> tuple[Tensor, ...]:
        visible, levels = self._encode(features, emotion)
        decoder_layers: Any = self.decoder_layers
        return visible, *(tensor for layer in decoder_layers for tensor in layer.read_image(levels))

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
        """The attention is the last layer's, averaged over its heads and the encoder's levels."""
        visible, image, past = memory[0], memory[1:], state or ()
        states = self.word_embedding(input_ids) + self.positions(past[0].shape[2] if past else 0, input_ids.shape[1])
        kept: list[Tensor] = []
        for index, layer in enumerate(self.decoder_layers):
            pair = slice(2 * index, 2 * index + 2)
            states, present, weights = layer(states, image[pair], visible, past[pair], attention)
            kept += present
        return Decoded(states, tuple(kept), weights)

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
