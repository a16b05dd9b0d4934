"""A beam search that gives the stock one's captions, but stops working on an image once its caption is settled.

The stock search goes on with the whole batch until its slowest image is done, which is most of its time.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import GenerationMixin, LogitsProcessorList, StoppingCriteriaList

from .generation_speaker import ImageMemory, NoEchoLogitsProcessor
from .modeling_speaker import SpeakerModel

_RULED_OUT = -1e9  # as the stock search has it
_BLOCK = 64
# What it follows. Any other option may tie a row to its place in the batch, or ask for more than the captions.
_OPTIONS = {
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping", "attention_mask"),
    *("min_length", "max_length", "min_new_tokens", "max_new_tokens"),
    *("no_repeat_ngram_size", "repetition_penalty", "suppress_tokens"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "transformers_version"),
    *("generation_config", "logits_processor", "memory"),
}


class QuickBeams(GenerationMixin):
    """List it after `SpeakerModel`, for a speaker whose memory has a row for each image in every tensor."""

    def generate(self, *args: Any, **options: Any) -> Any:
        if _is_plain_beam_search(self, options):
            options["custom_generate"] = _beam_search
        return super().generate(*args, **options)


def _is_plain_beam_search(model: Any, options: dict[str, Any]) -> bool:
    if type(model).forward is not SpeakerModel.forward or "forward" in vars(model):  # it would be passed over
        return False
    if not all(isinstance(each, NoEchoLogitsProcessor) for each in options["logits_processor"]):
        return False
    settings = model.generation_config.to_diff_dict()
    if (given := options.get("generation_config")) is not None:
        settings |= given.to_diff_dict()
    settings |= options
    others = (value for name, value in settings.items() if name not in _OPTIONS and not name.startswith("_"))
    plain = all(value is None or value is False for value in others)
    return plain and (settings.get("num_beams") or 1) > 1 and settings.get("eos_token_id") is not None


@dataclass
class _Finished:
    """Each image's best finished captions so far, best first. All are [images, beams, ...]."""

    ids: Tensor
    scores: Tensor
    lengths: Tensor  # 0 for a place that no caption has taken

    def offer(self, images: Tensor, ids: Tensor, scores: Tensor, ended: Tensor, padding: int) -> None:
        padded = functional.pad(ids, (0, self.ids.shape[2] - ids.shape[2]), value=padding)
        merged = torch.cat([self.scores[images], scores + ~ended * _RULED_OUT], 1)
        self.scores[images], best = merged.topk(self.scores.shape[1])
        self.ids[images] = torch.cat([self.ids[images], padded], 1).take_along_dim(best[..., None], 1)
        self.lengths[images] = torch.cat([self.lengths[images], ended * ids.shape[2]], 1).gather(1, best)


def _beam_search(
    model: Any,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: Any,
    memory: ImageMemory,
    **unused: Any,
) -> Tensor:
    config, beams, start = generation_config, generation_config.num_beams, input_ids.shape[1]
    ends = torch.tensor(config.eos_token_id).flatten().tolist()
    padding, considered = config.pad_token_id or ends[0], (1 + len(ends)) * beams
    ids = input_ids.unflatten(0, (-1, beams))  # [open images, beams, tokens]
    images, copies = torch.arange(len(ids), device=ids.device), 1 + len(memory.guidance)
    ruled_out = torch.full(ids.shape[:2], _RULED_OUT, device=ids.device)
    blank = functional.pad(ids, (0, config.max_length - start), value=padding)
    finished = _Finished(blank, ruled_out.clone(), torch.zeros_like(ids[..., 0]))
    totals = functional.pad(ruled_out[:, 1:], (1, 0))
    unread, state = ids[:, 0], None  # an image's beams start alike, so one is read
    while len(images):
        decoded = model.decode(unread.repeat(copies, 1), memory.tensors, state, False)
        width = len(unread) // len(images)
        scores = logits_processor(ids[:, :width].flatten(0, 1), _log_chances(model, decoded.hidden[:, -1], memory))
        totals, places = _top((scores.unflatten(0, (-1, width)) + totals[..., None]).flatten(1), considered)
        parents, words = places // scores.shape[1], places % scores.shape[1]
        ids = torch.cat([ids.take_along_dim(parents[..., None], 1), words[..., None]], 2)
        ended, length = stopping_criteria(ids.flatten(0, 1), None).view(words.shape), ids.shape[2] - start
        normalised = totals[:, :beams] / length**config.length_penalty
        finished.offer(images, ids[:, :beams], normalised, ended[:, :beams], padding)

        totals, going_on = (totals + ended * _RULED_OUT).topk(beams)
        hopeful = config.early_stopping == "never" and config.length_penalty > 0
        reachable = totals[:, 0] / (config.max_length - start if hopeful else length) ** config.length_penalty
        full = (finished.lengths[images] > 0).all(1)
        beaten = full & ((reachable <= finished.scores[images, -1]) | (config.early_stopping is True))
        kept = (~beaten & ~ended.all(1)).nonzero()[:, 0]

        if len(kept) < len(images):
            each = (tensor.unflatten(0, (copies, -1)) for tensor in memory.tensors)
            memory = replace(memory, tensors=tuple(tensor[:, kept].flatten(0, 1) for tensor in each))
        rows = (parents.gather(1, going_on)[kept] % width + width * kept[:, None]).flatten()
        states = (tensor.unflatten(0, (copies, -1)) for tensor in decoded.state)
        state = tuple(tensor.index_select(1, rows).flatten(0, 1) for tensor in states)
        images, totals, ids = images[kept], totals[kept], ids.take_along_dim(going_on[..., None], 1)[kept]
        unread = ids[..., -1:].flatten(0, 1)
    wanted = config.num_return_sequences
    return finished.ids[:, :wanted, : int(finished.lengths[:, :wanted].max()) or None].flatten(0, 1)


def _log_chances(model: Any, hidden: Tensor, memory: ImageMemory) -> Tensor:
    """As `guide` gives them. The output layer is linear, so one pass does for all the copies that guide."""
    own, *others = hidden.chunk(1 + len(memory.guidance))
    logits = model.lm_head(own).float()
    if others:
        pushed = own + sum(weight * (own - other) for weight, other in zip(memory.guidance, others, strict=True))
        guided = model.lm_head(pushed).float()
        best, likeliest = logits.max(-1, keepdim=True)
        capped = guided.minimum(logits + (guided.gather(-1, likeliest) - best))
        logits = guided.where((logits - best).exp_() >= model.config.plausibility, capped)
    return (logits if memory.temperature == 1 else logits.div_(memory.temperature)).log_softmax(-1)


def _top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row. A CPU is much quicker to find first the blocks that hold them."""
    if not scores.is_cpu or scores.shape[1] < 4 * count * _BLOCK:
        return scores.topk(count)
    blocks = functional.pad(scores, (0, -scores.shape[1] % _BLOCK), value=-torch.inf).unflatten(1, (-1, _BLOCK))
    chosen = blocks.amax(2).topk(count).indices
    best, places = blocks.take_along_dim(chosen[..., None], 1).flatten(1).topk(count)
    return best, (chosen.gather(1, places // _BLOCK) * _BLOCK + places % _BLOCK).clamp(max=scores.shape[1] - 1)
