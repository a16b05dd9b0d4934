"""Cuts a language model's vocabulary down to what some texts need, for a much smaller output layer."""

import json
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer, processors
from transformers import PreTrainedTokenizerFast

from artemis_hf.models.tokenization_words import SPECIAL_TOKENS

_CHUNK = 10_000


def cut_tokenizer(whole: Any, texts: Sequence[str]) -> tuple[PreTrainedTokenizerFast, list[int]]:
    """A tokenizer with a speaker's special tokens, and for each of its ids, the id in `whole` that it stands for.

    It cuts `texts` exactly as `whole` does. It keeps the alphabet, so it can spell any other text in smaller pieces.
    """
    settings = json.loads(whole.backend_tokenizer.to_str())
    model = settings["model"]
    if model["type"] != "BPE" or model.get("continuing_subword_prefix") or whole.eos_token_id is None:
        raise ValueError("It needs a byte-pair tokenizer with an end token.")
    added = {token["content"] for token in settings["added_tokens"]} | set(SPECIAL_TOKENS.values())
    settings |= {"added_tokens": [], "post_processor": None, "padding": None, "truncation": None}
    plain = Tokenizer.from_str(json.dumps(settings))

    needed = model["vocab"].keys() - {left + right for left, right in model["merges"]}
    for start in range(0, len(texts), _CHUNK):
        needed.update(token for row in plain.encode_batch(list(texts[start : start + _CHUNK])) for token in row.tokens)
    while parts := {part for pair in model["merges"] if "".join(pair) in needed for part in pair} - needed:
        needed |= parts
    kept = sorted(needed - added, key=model["vocab"].__getitem__)

    # The start of a caption is a new line after its prompt.
    starts_as = {"<sos>": plain.encode("\n").ids[-1]}
    origins = [starts_as.get(token, whole.eos_token_id) for token in SPECIAL_TOKENS.values()]
    origins += [model["vocab"][token] for token in kept]
    ids = {token: index for index, token in enumerate([*SPECIAL_TOKENS.values(), *kept])}
    merges = [pair for pair in model["merges"] if {*pair, "".join(pair)} <= ids.keys()]
    settings["model"] = model | {"vocab": ids, "merges": merges, "unk_token": "<unk>"}
    backend = Tokenizer.from_str(json.dumps(settings))
    backend.post_processor = processors.TemplateProcessing(
        single="<sos> $A <eos>", special_tokens=[("<sos>", ids["<sos>"]), ("<eos>", ids["<eos>"])]
    )
    return PreTrainedTokenizerFast(tokenizer_object=backend, split_special_tokens=True, **SPECIAL_TOKENS), origins
