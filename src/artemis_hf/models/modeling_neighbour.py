"""The nearest-neighbour baseline."""

import random
import warnings
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from .configuration_speaker import NearestNeighbourConfig
from .modeling_speaker import Decoded, SpeakerModel, TrainingCaptions

_IMPOSSIBLE = -1e4


class CertainWord(nn.Module):
    """Logits that leave one choice, so that the stock `generate` spells out a given caption."""

    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.vocab_size = vocab_size

    def forward(self, ids: Tensor) -> Tensor:
        return torch.full((*ids.shape[:-1], self.vocab_size), _IMPOSSIBLE, device=ids.device).scatter_(-1, ids, 0.0)


class NearestNeighbourModel(SpeakerModel):
    """Nearest neighbour: it repeats a caption of one of the training paintings that look most like the image.

    **The checkpoint holds the training captions word for word**, so sharing it is sharing them.

    Args:
        config: Its settings.
    """

    config: NearestNeighbourConfig

    def __init__(self, config: NearestNeighbourConfig) -> None:
        super().__init__(config)
        assert config.encoder is not None
        self.vectors = nn.Buffer(torch.zeros(config.stored_paintings, config.encoder["size"]))
        self.caption_paintings = nn.Buffer(torch.zeros(config.stored_captions, dtype=torch.long))
        self.caption_emotions = nn.Buffer(torch.zeros(config.stored_captions, dtype=torch.long))
        self.caption_starts = nn.Buffer(torch.zeros(config.stored_captions + 1, dtype=torch.long))
        self.tokens = nn.Buffer(torch.zeros(config.stored_tokens, dtype=torch.int32))
        self.lm_head = CertainWord(config.vocab_size)
        self.post_init()

    def init_from_data(self, features: dict[str, Tensor], captions: TrainingCaptions) -> None:
        if self.config.standardize:
            self.standardizer.fit(features["features"])

    def store_training_set(self, features: Iterable[Tensor], captions: TrainingCaptions) -> None:
        vectors = [self._vectors(self.standardizer(part.to(self.device))).clone() for part in features]
        self.vectors = nn.Buffer(torch.cat(vectors))
        self.caption_paintings = nn.Buffer(captions.paintings.to(self.device))
        self.caption_emotions = nn.Buffer(captions.emotions.to(self.device))
        self.caption_starts = nn.Buffer(captions.starts.to(self.device))
        self.tokens = nn.Buffer(captions.tokens.to(self.device))
        self.config.stored_paintings, self.config.stored_captions = len(self.vectors), len(self.caption_paintings)
        self.config.stored_tokens = len(self.tokens)

    def build_memory(self, features: list[Tensor], emotion: Tensor | None) -> tuple[Tensor, ...]:
        # The squared distance, less the query's own length, which is the same for every painting.
        distances = self.vectors.square().sum(1) - 2 * self._vectors(features[0]) @ self.vectors.T
        emotions = [None] * len(distances) if emotion is None else emotion.argmax(1).tolist()
        drawn = [self._draw(*query) for query in zip(distances, emotions, strict=True)]
        rows = [self.tokens[self.caption_starts[index] + 1 : self.caption_starts[index + 1]].long() for index in drawn]
        end = self.config.eos_token_id or 0
        captions = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=end)
        return (nn.functional.pad(captions, (0, 1), value=end),)

    def decode(
        self, input_ids: Tensor, memory: tuple[Tensor, ...], state: tuple[Tensor, ...] | None, attention: bool
    ) -> Decoded:
        captions = memory[0].repeat_interleave(len(input_ids) // len(memory[0]), dim=0)
        written = state[0] if state else torch.zeros_like(input_ids[:, :1])
        steps = written + torch.arange(input_ids.shape[1], device=input_ids.device)
        return Decoded(captions.gather(1, steps.clamp(max=captions.shape[1] - 1))[..., None], (steps[:, -1:] + 1,))

    def get_output_embeddings(self) -> None:
        """It has none."""

    def why_no_likelihoods(self) -> str:
        return "The nearest neighbour writes no captions of its own to choose from."

    def _vectors(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features[:, 0], dim=1) if self.config.distance == "cosine" else features[:, 0]

    def _draw(self, distances: Tensor, emotion: int | None) -> int:
        """A grounded speaker looks only at the paintings, and the captions, that have the emotion."""
        eligible = torch.ones_like(self.caption_emotions, dtype=torch.bool)
        if emotion is not None and (matching := self.caption_emotions == emotion).any():
            eligible = matching
        elif emotion is not None:
            name = (self.config.emotions or [])[emotion]
            warnings.warn(f"No training caption has the emotion {name}, so one of any emotion is drawn.", stacklevel=2)
        open_to = torch.zeros_like(distances, dtype=torch.bool).index_fill_(0, self.caption_paintings[eligible], True)
        count = min(self.config.neighbours, int(open_to.sum()))
        nearest = distances.masked_fill(~open_to, torch.inf).topk(count, largest=False).indices
        pool = (eligible & torch.isin(self.caption_paintings, nearest)).nonzero()[:, 0].tolist()
        return random.Random(f"{self.config.draw_seed} {pool}").choice(pool)
