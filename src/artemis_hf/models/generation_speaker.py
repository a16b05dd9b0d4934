"""What the stock `generate` needs to run a speaker without copying the image for every beam."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessor, StoppingCriteria, StoppingCriteriaList

from .modeling_encoder import streams_of


class Request:
    """The arguments of a call to `generate`, sorted into the images, the start of the captions and stock options."""

    def __init__(
        self, model: Any, first: Tensor | None, settings: GenerationConfig | None, arguments: dict[str, Any]
    ) -> None:
        self._model, self._settings, self._arguments = model, settings, dict(arguments)
        names = [name for stream in streams_of(model) for name in (stream.pixel_values, stream.features)]
        self.images = {name: self._arguments.pop(name, None) for name in names}
        self._prefix = None
        for given in (first, self._arguments.pop("inputs", None)):
            if given is not None and given.is_floating_point():
                self.images["pixel_values" if given.ndim == 4 else "features"] = given
            elif given is not None:
                self._prefix = given
        if self._arguments.pop("labels", None) is not None:  # a training batch, whose `input_ids` are the answers
            self._prefix = self._arguments["attention_mask"] = None

    def setting(self, name: str) -> Any:
        sources = (self._settings, self._model.generation_config)
        choices = [self._arguments.get(name), *(getattr(source, name, None) for source in sources)]
        return next((choice for choice in choices if choice is not None), None)

    def starts(self, images: int) -> Tensor:
        if self._prefix is not None:
            return self._prefix.to(self._model.device)
        return torch.full((images, 1), self._model.config.bos_token_id or 0, device=self._model.device)

    def options(self) -> dict[str, Any]:
        """For the stock `generate`, without those that a speaker follows in its own way."""
        options: dict[str, Any] = self._arguments | {"generation_config": self._settings}
        if self.setting("guidance_scale") is not None:
            options["guidance_scale"] = None
        if (strings := self.setting("stop_strings")) and options.get("tokenizer") is not None:
            stop = StopStrings(options["tokenizer"], [strings] if isinstance(strings, str) else strings)
            criteria = StoppingCriteriaList([*(self._arguments.get("stopping_criteria") or ()), stop])
            options |= {"stop_strings": None, "stopping_criteria": criteria}
        return options


@dataclass(frozen=True)
class ImageMemory:
    """A batch of images, encoded once. Not being a tensor, it passes through `generate` unexpanded."""

    tensors: tuple[Tensor, ...]
    temperature: float = 1.0
    guidance: tuple[float, ...] = ()
    """The tensors hold the batch once more for each of these weights, with something left out."""


@dataclass
class StepCache:
    """The decoder's state after some words. Each tensor has a row per sequence, for each copy of the batch."""

    tensors: tuple[Tensor, ...]

    def reorder_cache(self, beam_indices: Tensor) -> None:
        copies = (tensor.unflatten(0, (-1, len(beam_indices))) for tensor in self.tensors)
        self.tensors = tuple(each.index_select(1, beam_indices.to(each.device)).flatten(0, 1) for each in copies)


def guide(logits: Tensor, weights: tuple[float, ...], plausibility: float) -> Tensor:
    """Classifier-free guidance: each word gains by how much likelier it is in the first copy than in the others.

    The largest gains go to rare words that do not fit the sentence, so those gain no more than the likeliest does.
    """
    own, *others = logits.float().log_softmax(-1).chunk(1 + len(weights))
    gain = torch.stack([weight * (own - other) for weight, other in zip(weights, others, strict=True)]).sum(0)
    best, likeliest = own.max(-1, keepdim=True)
    plausible = (own - best).exp() >= plausibility
    return own + gain.where(plausible, gain.minimum(gain.gather(-1, likeliest)))


class NoEchoLogitsProcessor(LogitsProcessor):
    """Bans "X and X"."""

    def __init__(self, and_token_id: int) -> None:
        self.and_token_id = and_token_id

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.shape[1] < 2:
            return scores
        echo = input_ids[:, -2:-1]
        kept = scores.gather(1, echo).masked_fill(input_ids[:, -1:] == self.and_token_id, -torch.inf)
        return scores.scatter(1, echo, kept)


@dataclass
class StopStrings(StoppingCriteria):
    """Stops a caption whose last token completes one of the strings. The stock one cannot spell with whole words."""

    tokenizer: Any
    strings: list[str]

    def __call__(self, input_ids: Any, scores: Any, **kwargs: Any) -> Any:
        before, after = (self.tokenizer.batch_decode(ids, True) for ids in (input_ids[:, :-1], input_ids))
        done = [
            any(new.count(string) > old.count(string) for string in self.strings)
            for old, new in zip(before, after, strict=True)
        ]
        return torch.tensor(done, device=input_ids.device)
