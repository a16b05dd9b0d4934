"""Asks speakers, pipelines and functions for their captions, and caches what they say."""

import inspect
import json
import logging
import reprlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm.auto import tqdm
from transformers import Pipeline

from artemis_hf import __version__
from artemis_hf.cache import DiskCache, processor_digest, weights_digest
from artemis_hf.captioning import Caption, Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.captioning.records import load_record
from artemis_hf.data import open_image
from artemis_hf.emotions import FEELINGS
from artemis_hf.errors import InputError
from artemis_hf.evaluation.protocols import EvalSet, Key
from artemis_hf.evaluation.systems import CaptionFunction, Entry
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.region_files import RegionFile
from artemis_hf.models.modeling_encoder import encoders_of

logger = logging.getLogger(__name__)

_BATCH = 16


@dataclass(frozen=True)
class CaptionRequest:
    """The captions of `keys`. Those of the evaluation set's items must be given. `cache` is as in `evaluate`."""

    eval_set: EvalSet
    keys: list[Key]
    images: Mapping[str, StoredImage]
    regions: RegionFile | None = None
    cache: bool | None = None


def generate_captions(name: str, system: Any, request: CaptionRequest, notes: list[str]) -> Entry:
    """The captions of a speaker, a pipeline or a function. For a speaker, every process must call this."""
    if not isinstance(system, Speaker):
        return _ask_function(name, system, request, notes)
    notes += _speaker_notes(name, system, request)
    return _ask_speaker(name, system, request)


def _ask_speaker(name: str, speaker: Speaker, request: CaptionRequest) -> Entry:
    keys = [key for key in request.keys if not speaker.emotions or key[1] in speaker.emotions]
    if unknown := {item.emotion for item in request.eval_set.items} - {emotion for _, emotion in keys}:
        raise InputError(
            f"{name} does not know the dataset's emotion {min(unknown)!r}, only {', '.join(speaker.emotions)}. "
            "Evaluate it on a dataset with those."
        )
    identity = None if request.regions else _speaker_identity(speaker)
    cache = DiskCache("captions", __version__, *identity) if identity else None
    if cache and request.cache is False:
        cache.forget()
    logger.info(f"Captioning {len(keys):,} items of {request.eval_set.split} with {name}.")
    asked = [(request.images[painting], emotion) for painting, emotion in keys]
    said = dict(zip(keys, caption_paintings(speaker, asked, request.regions, cache=cache), strict=True))
    return Entry(
        name,
        name,
        {key: caption.text for key, caption in said.items()},
        {key for key, caption in said.items() if not caption.finished},
        bool(speaker.emotions),
        speaker.model.pretrained_models(),
    )


def _ask_function(name: str, system: Any, request: CaptionRequest, notes: list[str]) -> Entry:
    """What a function or a pipeline depends on cannot be known, so it is cached only if the user asks."""
    is_pipeline, images, cache = isinstance(system, Pipeline), request.images, None
    function = _from_pipeline(system) if is_pipeline else system
    if request.cache:
        content = weights_digest(system.model.state_dict()) if is_pipeline else _code(system)
        cache = DiskCache("captions", __version__, name, content)
    places = {key: f"{images[key[0]].sha256}/{key[1]}" for key in request.keys}
    known = cache.read(places.values()) if cache else {}
    if known:
        notes.append(f"{len(known):,} captions of {name} are from an earlier call. If it has changed, rename it.")
    missing = [key for key in request.keys if places[key] not in known]
    for start in tqdm(range(0, len(missing), _BATCH), name, unit="batch", leave=False, disable=None):
        batch = missing[start : start + _BATCH]
        said = function([open_image(images[painting].path) for painting, _ in batch], [key[1] for key in batch])
        fresh = dict(zip(map(places.__getitem__, batch), _packed(name, said, len(batch)), strict=True))
        if cache:
            cache.write(fresh)
        known |= fresh
    answers = {key: json.loads(known[place]) for key, place in places.items()}
    told = all(finished is not None for _, finished in answers.values())
    return Entry(
        name,
        name,
        {key: text for key, (text, _) in answers.items()},
        {key for key, (_, finished) in answers.items() if not finished} if told else None,
        built_on=_pipeline_models(system) if is_pipeline else getattr(system, "pretrained_models", ()),
    )


def _speaker_notes(name: str, speaker: Speaker, request: CaptionRequest) -> list[str]:
    if not speaker.trained:
        return [f"{name} was not trained on ArtEmis, and may have seen these paintings in its own training."]
    notes = [f"{name} was trained on the synthetic gallery."] if speaker.synthetic else []
    record, paintings = speaker.source and load_record(speaker.source), request.eval_set.annotations
    if not record or record.paintings is None:
        return [
            *notes,
            f"The training paintings of {name} are unknown, so they may overlap with {request.eval_set.split}.",
        ]
    hashes = set(record.paintings.values())
    if seen := sum(each in record.paintings or request.images[each].sha256 in hashes for each in paintings):
        notes.append(
            f"Overlap: {name} was trained on {seen:,} of these {len(paintings):,} paintings (the same name or "
            "the same image), so its scores are too high."
        )
    return notes


def _speaker_identity(speaker: Speaker) -> list[Any] | None:
    """All that decides its captions, with the code beside its classes. None if they were not defined in files."""
    model, processor = speaker.model, speaker.processor
    files = [getattr(sys.modules.get(type(part).__module__), "__file__", None) for part in (speaker, model, processor)]
    if None in files:
        return None
    code = [
        path.read_bytes()
        for folder in sorted({Path(str(file)).parent for file in files})
        for path in sorted(folder.glob("*.py"))
    ]
    precision = [model.device.type, model.dtype, getattr(model, "fast_dtype", None)]
    precision += [encoder.description.get("precision") for encoder in encoders_of(model).values()]
    settings = [model.config, model.generation_config, model.pretrained_models(), precision]
    return [weights_digest(model.state_dict()), processor_digest(processor), settings, code]


def _pipeline_models(pipeline: Pipeline) -> list[str]:
    own = getattr(pipeline.model, "pretrained_models", None)
    return own() if own else [str(pipeline.model.name_or_path)]


def _from_pipeline(pipeline: Any) -> CaptionFunction:
    """A chat model is asked a question. For our own the emotion is the prompt, and any other model is given none."""

    def caption(images: list[Image.Image], emotions: list[str]) -> list[str]:
        if getattr(pipeline.processor, "chat_template", None):
            outputs = [
                pipeline(text=_chat(*pair), return_full_text=False) for pair in zip(images, emotions, strict=True)
            ]
        else:
            prompts = emotions if getattr(pipeline.model.config, "emotions", None) else [""] * len(images)
            outputs = [
                pipeline(image, text=prompt, return_full_text=False)
                for image, prompt in zip(images, prompts, strict=True)
            ]
        return [output[0]["generated_text"].strip() for output in outputs]

    return caption


def _chat(image: Image.Image, emotion: str) -> list[dict[str, Any]]:
    question = f"What in this picture makes you feel {FEELINGS.get(emotion, emotion)}? Answer in one sentence."
    return [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": question}]}]


def _code(function: Any) -> str:
    """So that an edited function starts afresh."""
    try:
        return inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):
        return ""


def _packed(name: str, said: Any, count: int) -> list[bytes]:
    """Each caption's text, and whether it is finished if that is known."""
    captions = [] if isinstance(said, str) or not hasattr(said, "__iter__") else list(said)
    if len(captions) != count or not all(isinstance(each, str | Caption) for each in captions):
        raise InputError(
            f"{name} was given {count} images with an emotion each, and returned {reprlib.repr(said)}. "
            "It must return a list with one text for each."
        )
    return [
        json.dumps((each, None) if isinstance(each, str) else (each.text, each.finished)).encode() for each in captions
    ]
