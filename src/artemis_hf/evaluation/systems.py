"""Whatever writes captions: a speaker, a transformers pipeline, a function, or a file that was written elsewhere."""

import json
import logging
import reprlib
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm.auto import tqdm
from transformers import Pipeline

from artemis_hf import __version__
from artemis_hf.cache import DiskCache, cache_folder, files_digest, model_digest
from artemis_hf.captioning import Caption, Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.captioning.loading import check_source
from artemis_hf.captioning.records import SHIPPED, load_record
from artemis_hf.data import open_image
from artemis_hf.data.layouts import text_files
from artemis_hf.emotions import FEELINGS
from artemis_hf.errors import InputError
from artemis_hf.evaluation.protocols import EvalSet, Item, Key
from artemis_hf.features.extraction import StoredImage
from artemis_hf.features.region_files import RegionFile
from artemis_hf.metrics.validation import clean_captions
from artemis_hf.models.modeling_encoder import encoders_of

logger = logging.getLogger(__name__)

CaptionFunction = Callable[[list[Image.Image], list[str]], Sequence[str | Caption]]
System = str | Path | Speaker | Pipeline | CaptionFunction

_FILE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
_BATCH = 16


@dataclass
class Entry:
    """A row of the table: a system's captions. `unfinished` is None if the system does not say which were cut off.

    `emotion_source` is `none` or `predicted` for a system that was not told the items' emotions.
    """

    name: str
    captions: dict[Key, str]
    unfinished: set[Key] | None = None
    emotion_source: str | None = None
    built_on: Sequence[str] = ()

    def of(self, items: Sequence[Item]) -> list[str]:
        """The captions of the items, or none unless it has them all."""
        return [self.captions[item.key] for item in items] if all(item.key in self.captions for item in items) else []

    def count_unfinished(self, items: Sequence[Item]) -> int | None:
        return None if self.unfinished is None else sum(item.key in self.unfinished for item in items)


@dataclass(frozen=True)
class CaptionRequest:
    """The captions of `keys`. Those of the evaluation set's items must be given. `cache` is as in `evaluate`."""

    eval_set: EvalSet
    keys: list[Key]
    images: Mapping[str, StoredImage]
    regions: RegionFile | None = None
    cache: bool | str | None = None


def name_systems(given: Any, cache: bool | str | None = None) -> tuple[dict[str, System], dict[str, list[str]]]:
    """Each system by its name, and for each name that was given to several, the names of those seeds."""
    pairs = _named(given)
    paths = {_parts(system) for name, system in pairs if name is None}
    depth = next(n for n in count(1) if len({path[-n:] for path in paths}) == len(paths))
    systems, seeds = {}, defaultdict(list)
    names = [name or "/".join(_parts(system)[-depth:]) for name, system in pairs]
    for place, (name, (given_name, system)) in enumerate(zip(names, pairs, strict=True)):
        row = name if names.count(name) == 1 else f"{name} #{names[:place].count(name) + 1}"
        systems[row] = system
        if given_name and row != name:
            seeds[name].append(row)
        elif row != name and isinstance(cache, str) and not _is_path(system):  # a number would follow their order
            raise InputError(f"Several captioners are called {name!r}. To cache them, name each in a dictionary.")
    return systems, dict(seeds)


def is_file(system: System) -> bool:
    """Whether it is a file of captions, or a folder with a text file for each picture."""
    if not isinstance(system, str | Path) or system == SHIPPED:
        return False
    if (path := Path(system)).is_dir():
        return not any(path.rglob("*config.json")) and bool(text_files(path))  # a tokenizer has text files too
    return path.is_file() or path.suffix.lower() in _FILE_SUFFIXES


def _named(given: Any) -> list[tuple[str | None, Any]]:
    """Each system with the name that the user gave it, if any. One that is given twice is listed once."""
    pairs: list[tuple[str | None, Any]]
    if isinstance(given, Mapping):
        pairs = [(str(name), system) for name, value in given.items() for system in _listed(value)]
    else:
        pairs = list(map(_split_name, _listed(given)))
    if not pairs:
        raise InputError("No model was given. Name a speaker's folder or a file of captions.")
    distinct = {}
    for own_name, system in pairs:
        _check(system)
        distinct[own_name, _parts(system) if _is_path(system) else id(system)] = own_name, system
    return list(distinct.values())


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def _is_path(system: Any) -> bool:
    return isinstance(system, str | Path)


def _split_name(system: Any) -> tuple[str | None, Any]:
    """`NAME=SOURCE`, unless there is a file of that very name."""
    if not isinstance(system, str) or "=" not in system or Path(system).exists():
        return None, system
    name, _, source = system.partition("=")
    return name or None, source


def _check(system: Any) -> None:
    if not (_is_path(system) or isinstance(system, Speaker) or callable(system)):
        raise InputError(
            f"Cannot evaluate {reprlib.repr(system)}. Give a folder, a file of captions, a Speaker, a pipeline, "
            "or a function from images and emotions to captions."
        )
    if isinstance(system, Pipeline) and system.task != "image-text-to-text":
        raise InputError(f"A {system.task} pipeline writes no captions. Give an image-text-to-text one, or a function.")
    if _is_path(system) and not is_file(system):
        check_source(system)


def _parts(system: Any) -> tuple[str, ...]:
    """A path's parts, of which the last few that tell it from the others become its name."""
    if system == SHIPPED or (isinstance(system, Speaker) and system.shipped):
        return (SHIPPED,)
    if isinstance(system, Speaker | Pipeline):
        system = (system.source if isinstance(system, Speaker) else system.model.name_or_path) or "speaker"
    if not _is_path(system):
        return (getattr(system, "__name__", type(system).__name__).strip("<>"),)
    return Path(system).resolve().parts if Path(system).exists() else (str(system),)


def generate_captions(name: str, system: Any, request: CaptionRequest, notes: list[str]) -> Entry:
    """The captions of a speaker, a pipeline or a function. For a speaker, every process must call this."""
    if isinstance(system, Speaker):
        notes += _speaker_notes(name, system, request)
        entry = _ask_speaker(name, system, request)
    else:
        entry = _ask_function(name, system, request, notes)
    entry.captions = dict(zip(entry.captions, clean_captions(list(entry.captions.values()), name, notes), strict=True))
    return entry


def _ask_speaker(name: str, speaker: Speaker, request: CaptionRequest) -> Entry:
    keys = [key for key in request.keys if not speaker.emotions or key[1] in speaker.emotions]
    if unknown := {item.emotion for item in request.eval_set.items} - {emotion for _, emotion in keys}:
        raise InputError(
            f"{name} does not know the dataset's emotion {min(unknown)!r}, only {', '.join(speaker.emotions)}. "
            "Evaluate it on a dataset with those."
        )
    identity = None if request.regions or request.cache is False else _speaker_identity(speaker)
    cache = DiskCache(cache_folder("captions", __version__, identity)) if identity else None
    logger.info(f"Captioning {len(keys):,} items of {request.eval_set.split} with {name}.")
    asked = [(request.images[painting], emotion) for painting, emotion in keys]
    said = dict(zip(keys, caption_paintings(speaker, asked, request.regions, cache=cache), strict=True))
    captions = {key: caption.text for key, caption in said.items()}
    unfinished = {key for key, caption in said.items() if not caption.finished}
    return Entry(name, captions, unfinished, None if speaker.emotions else "none", speaker.model.pretrained_models())


def _ask_function(name: str, system: Any, request: CaptionRequest, notes: list[str]) -> Entry:
    """What a function or a pipeline depends on cannot be known, so it is cached only under the user's key."""
    is_pipeline, images, cache = isinstance(system, Pipeline), request.images, None
    function = _from_pipeline(system) if is_pipeline else system
    if request.cache is True:
        notes.append(f'The captions of {name} are not cached. To keep them, name a key, as in cache="first-try".')
    elif request.cache:
        digest = model_digest(system.model, system.processor) if is_pipeline else None
        cache = DiskCache(cache_folder("captions", request.cache, name, digest))
    places = {key: f"{images[key[0]].sha256}/{key[1]}" for key in request.keys}
    known = cache.read(places.values()) if cache else {}
    if known:
        notes.append(f"{len(known):,} captions of {name} are from an earlier call with cache={request.cache!r}.")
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
    unfinished = {key for key, (_, finished) in answers.items() if not finished} if told else None
    built_on = _pipeline_models(system) if is_pipeline else getattr(system, "pretrained_models", ())
    return Entry(name, {key: text for key, (text, _) in answers.items()}, unfinished, built_on=built_on)


def _speaker_notes(name: str, speaker: Speaker, request: CaptionRequest) -> list[str]:
    if not speaker.trained:
        return [f"{name} was not trained on ArtEmis, and may have seen these paintings in its own training."]
    notes = [f"{name} was trained on the synthetic gallery."] if speaker.synthetic else []
    record, paintings = speaker.source and load_record(speaker.source), request.eval_set.annotations
    if not record or record.paintings is None:
        notes.append(
            f"The training paintings of {name} are unknown, so they may overlap with {request.eval_set.split}."
        )
        return notes
    hashes = set(record.paintings.values())
    if seen := sum(each in record.paintings or request.images[each].sha256 in hashes for each in paintings):
        notes.append(
            f"Overlap: {name} was trained on {seen:,} of these {len(paintings):,} paintings (the same name or "
            "the same image), so its scores are too high."
        )
    return notes


def _speaker_identity(speaker: Speaker) -> list[Any] | None:
    """All that decides its captions. None if that is unknown, as for a user's subclass or a class in a notebook."""
    model, processor = speaker.model, speaker.processor
    files = [getattr(sys.modules.get(type(part).__module__), "__file__", None) for part in (speaker, model, processor)]
    if None in files or not type(speaker).__module__.startswith("artemis_hf."):
        return None
    folders = sorted({Path(str(file)).parent for file in files})
    code = files_digest(path for folder in folders for path in sorted(folder.glob("*.py")))
    precision = [model.device.type, model.dtype, getattr(model, "fast_dtype", None)]
    precision += [encoder.description.get("precision") for encoder in encoders_of(model).values()]
    return [speaker.digest(), model.pretrained_models(), precision, code]


def _pipeline_models(pipeline: Pipeline) -> list[str]:
    own = getattr(pipeline.model, "pretrained_models", None)
    return own() if own else [str(pipeline.model.name_or_path)]


def _from_pipeline(pipeline: Any) -> CaptionFunction:
    """A chat model is asked a question. For our own the emotion is the prompt, and any other model is given none."""

    def caption(image: Image.Image, emotion: str) -> str:
        if getattr(pipeline.processor, "chat_template", None) and not hasattr(pipeline.processor, "emotion_ids"):
            question = f"What in this picture makes you feel {FEELINGS.get(emotion, emotion)}? Answer in one sentence."
            content = [{"type": "image", "image": image}, {"type": "text", "text": question}]
            output = pipeline(text=[{"role": "user", "content": content}], return_full_text=False)
        else:
            prompt = emotion if getattr(pipeline.model.config, "emotions", None) else ""
            output = pipeline(image, text=prompt, return_full_text=False)
        return output[0]["generated_text"].strip()

    return lambda images, emotions: list(map(caption, images, emotions))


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
