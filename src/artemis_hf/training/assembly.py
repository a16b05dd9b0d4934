"""Builds the speaker that a run starts from: a new one from a recipe, or a trained one with a wider vocabulary."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from transformers import GenerationConfig, PreTrainedConfig

from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError, one_line
from artemis_hf.features.encoders import load_encoder, precomputed_encoder
from artemis_hf.models import SpeakerModel, SpeakerProcessor, register_speaker
from artemis_hf.training.checkpoints import RECORD, load_record
from artemis_hf.training.loading import load_speaker
from artemis_hf.training.recipe import Recipe, import_class, load_recipe, speaker_names
from artemis_hf.training.vocabulary import build_tokenizer, extend_tokenizer

_DERIVED = re.compile("^stored_|(encoder|emotions|vocab_size|token_id|format_version|synthetic)$")
_INHERITED = ("model", "processor", "config", "generation", "grounded", "text", "lora")


def speaker_classes(recipe: Recipe) -> tuple[Any, Any]:
    """The recipe's model and processor classes, once its `config` and `generation` are known to fit them."""
    model, processor = import_class(recipe.model, SpeakerModel), import_class(recipe.processor, SpeakerProcessor)
    if recipe.region_encoder is not None and "region_" not in model.streams:
        raise InputError(f"{recipe.model} has no use for the recipe's `region_encoder`. Leave that section out.")
    choices = _settable(model.config_class)
    if unknown := sorted(recipe.config.keys() - set(choices)):
        raise InputError(f"Unknown setting 'config.{unknown[0]}'. Choose from: {', '.join(choices)}.")
    check_generation(recipe)
    try:
        model.config_class(**recipe.config)
    except (StrictDataclassError, ValueError, TypeError) as error:
        raise InputError(f"The recipe's `config` is wrong: {one_line(error)}") from error
    register_speaker(model, processor)
    return model, processor


def check_generation(recipe: Recipe) -> None:
    if unknown := sorted(recipe.generation.keys() - vars(GenerationConfig()).keys()):
        raise InputError(
            f"Unknown setting 'generation.{unknown[0]}'. Choose a field of transformers' GenerationConfig."
        )
    try:
        GenerationConfig(**recipe.generation).validate(strict=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"The recipe's `generation` is wrong: {one_line(error)}") from error


def new_speaker(recipe: Recipe, words: Sequence[str], region_size: int | None = None) -> tuple[Any, Any]:
    """With `region_size`, the speaker takes precomputed regions of that size in place of the recipe's detector."""
    model_class, processor_class = speaker_classes(recipe)
    tokenizer = build_tokenizer(words)
    emotions = list(EMOTIONS) if recipe.grounded else None
    sections = {stream: recipe.encoder_of(stream) for stream in model_class.streams}
    if region_size and not any(section.regions for section in sections.values()):
        raise InputError("This recipe has no regions. Use --regions with --model m2 or patch-m2.")
    torch.manual_seed(recipe.seed)
    encoders = {
        stream: precomputed_encoder(section.regions, region_size)
        if section.regions and region_size
        else load_encoder(**section.loading)
        for stream, section in sections.items()
    }
    config = model_class.config_class(
        **recipe.config,
        **{f"{stream}encoder": encoder.description for stream, encoder in encoders.items()},
        **token_settings(tokenizer),
        emotions=emotions,
    )
    model = model_class(config)
    for stream, encoder in encoders.items():
        getattr(model, f"{stream}encoder").load_state_dict(encoder.module.state_dict())
    model.generation_config = generation_defaults(tokenizer, recipe.generation)
    image_processors = {f"{stream}image_processor": encoder.image_processor for stream, encoder in encoders.items()}
    return model, processor_class(**image_processors, tokenizer=tokenizer, emotions=emotions)


def continued_speaker(source: str | Path, recipe: Recipe, words: Sequence[str]) -> tuple[Any, Any]:
    """A trained speaker that also knows `words`, with the recipe's `config` and `generation`."""
    trained, processor = load_speaker(source)
    processor.tokenizer = extend_tokenizer(processor.tokenizer, words)
    config = trained.config
    known = config.vocab_size
    config.update(recipe.config | token_settings(processor.tokenizer))
    torch.manual_seed(recipe.seed)
    model = type(trained)(config)
    weights = trained.state_dict()
    for name, fresh in model.state_dict().items():
        if name.startswith(("word_embedding.", "lm_head.")) and name in weights and len(fresh) > known:
            weights[name] = _with_new_rows(weights[name], len(fresh))
    # The listener is counted anew, so it may come, go or change its size.
    weights = {name: value for name, value in weights.items() if not name.startswith("listener.")}
    weights |= {} if model.listener is None else model.listener.state_dict(prefix="listener.")
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"--init-from cannot change the sizes of {source}: {one_line(error)}") from error
    model.generation_config = generation_defaults(processor.tokenizer, recipe.generation)
    return model, processor


def continued_recipe(
    source: str | Path, speaker: str | None, recipe: str | Path, overrides: dict[str, Any]
) -> tuple[str, Recipe]:
    """The speaker's name and the recipe for tuning `source`, which decides what the model is."""
    record = load_record(source)
    if record is None:
        load_speaker(source)  # says best what is wrong with it
        raise InputError(
            f"{source} has no {RECORD}, which --init-from needs. Give a folder made by `artemis-hf train`."
        )
    if speaker not in (None, record.speaker):
        raise InputError(f"{source} is a {record.speaker} speaker, not {speaker}. Leave --model out.")
    inherited = {key: value for key, value in record.recipe.items() if key in _INHERITED or key.endswith("encoder")}
    if "model" not in inherited:
        raise InputError(f"The {RECORD} of {source} has no recipe, which --init-from needs. Restore it.")
    shipped = record.speaker if record.speaker in speaker_names() else "sat"  # for the settings of the loop
    asked = load_recipe(shipped, recipe, {key: overrides[key] for key in overrides.keys() & {"model", "processor"}})
    for key in ("model", "processor"):  # importing runs code, so a folder cannot ask for it alone
        path = inherited.get(key, getattr(asked, key))
        if path != getattr(asked, key) and not path.startswith("artemis_hf."):
            raise InputError(f"{source} was made with {path}. If you trust that code, add --set {key}={path}.")
    model_class = import_class(inherited["model"], torch.nn.Module)
    if issubclass(model_class, SpeakerModel):  # with what the recipe left to the config's defaults
        config = model_class.config_class(**inherited["config"])
        inherited["config"] = {name: getattr(config, name) for name in _settable(type(config))}
    before, after = Recipe.model_validate(inherited), load_recipe(shipped, recipe, overrides, inherited)
    if not after.epochs and not after.config.get("listener"):
        raise InputError(f"{source} has nothing to tune: its recipe takes no steps. Leave --init-from out.")
    changed = [key for key in ("model", "grounded", "lora") if getattr(before, key) != getattr(after, key)]
    for stream in model_class.streams:
        changed += [f"{stream}encoder"] * (before.encoder_of(stream).loading != after.encoder_of(stream).loading)
    if changed:
        raise InputError(f"--init-from keeps the `{changed[0]}` of {source}. Leave that setting out, or train anew.")
    return record.speaker, after


def token_settings(tokenizer: Any) -> dict[str, Any]:
    """The fields of a speaker's config that follow from its tokenizer."""
    return {"vocab_size": len(tokenizer), "and_token_id": tokenizer.get_vocab().get("and"), **_special_ids(tokenizer)}


def generation_defaults(tokenizer: Any, settings: dict[str, Any]) -> GenerationConfig:
    never = [tokenizer.pad_token_id, tokenizer.bos_token_id, tokenizer.unk_token_id]
    defaults = {"suppress_tokens": never, "min_new_tokens": 1, "max_new_tokens": 40}
    return GenerationConfig(**(defaults | _special_ids(tokenizer) | settings))


def _settable(config_class: Any) -> list[str]:
    stock = {field.name for field in dataclasses.fields(PreTrainedConfig)}
    names = [field.name for field in dataclasses.fields(config_class)]
    return [name for name in names if name not in stock and not _DERIVED.search(name)]


def _special_ids(tokenizer: Any) -> dict[str, int]:
    return {name: getattr(tokenizer, name) for name in ("pad_token_id", "bos_token_id", "eos_token_id")}


def _with_new_rows(weight: torch.Tensor, rows: int) -> torch.Tensor:
    """New words start as an average word, and as rare as the rarest, so that old captions barely move."""
    new = weight.mean(0) if weight.ndim > 1 else weight.min()
    return torch.cat([weight, new.expand(rows - len(weight), *weight.shape[1:])])
