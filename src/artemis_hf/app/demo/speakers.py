"""The demo's models, and which of them answer for an image."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedConfig

from artemis_hf.app.demo.lazy import Lazy, in_turn
from artemis_hf.captioning import Speaker, default_speaker_path
from artemis_hf.captioning.classifier import ZERO_SHOT, ImageClassifier
from artemis_hf.captioning.loading import check_source, name_models
from artemis_hf.captioning.records import RECORD, SHIPPED, load_record, trained_classifier
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError


@dataclass(frozen=True)
class Entry:
    name: str
    """As the API and the address spell it."""
    title: str
    """As the page spells it."""
    speaker: Lazy[Speaker]
    emotions: EmotionSet = ARTEMIS_EMOTIONS
    synthetic: bool = False
    trained: bool = False
    shipped: bool = False
    grounded: bool = True
    quotes: bool = False
    """Whether it repeats sentences of its training set, as the nearest neighbour does."""

    @property
    def asked(self) -> Sequence[str | None]:
        """The emotions that it explains, or None alone if it takes none. Until it is loaded, its record tells."""
        if self.speaker.ready:
            return self.speaker.get().emotions or [None]
        return self.emotions.names if self.grounded else [None]


class _SpeakerAsClassifier(ImageClassifier):
    encoder_fingerprint = None

    def __init__(self, speaker: Speaker, name: str) -> None:
        self.speaker, self.name, self.emotions = speaker, name, EmotionSet.of(speaker.emotion_set)

    def predict(self, images: Any) -> np.ndarray:
        return np.asarray(self.speaker.predict_emotions(images))

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        return np.array([self.emotions.score(row) for row in probabilities.tolist()])


class Speakers:
    """The given speakers, then `fallback`, which answers for any picture, and what predicts emotions."""

    def __init__(
        self,
        sources: Sequence[str | Path],
        fallback: str,
        load: Callable[[str | Path], Speaker] = Speaker.load,
        classifier: str | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        named = name_models(sources) if sources else {}
        if Path(fallback).resolve() not in (Path(source).resolve() for source in sources):
            check_source(fallback)
            named[Path(fallback).name if "vlm" in named else "vlm"] = fallback
        self.entries = {name: _entry(name, source, source == fallback, load) for name, source in named.items()}
        if all(entry.synthetic for entry in self.entries.values()):
            raise InputError(
                f"{fallback} knows only the synthetic gallery, so it cannot answer for uploads. Leave --vlm out."
            )
        self.classifier = cache(partial(self._classifier, classifier, trust_remote_code))

    def _classifier(self, source: str | None, trust_remote_code: bool, emotions: EmotionSet) -> Lazy[ImageClassifier]:
        """A trained one comes first, then the shipped speaker, which saves a second download, and then SigLIP2."""
        source, doing = source or trained_classifier("image-emotion", emotions=emotions), "Loading the emotions' model"
        load = in_turn(ImageClassifier.load, source, emotions=emotions, trust_remote_code=trust_remote_code)
        shipped = next((entry for entry in self.entries.values() if entry.shipped and entry.emotions == emotions), None)
        if source or shipped is None:
            return Lazy(doing, load, source or ZERO_SHOT)

        def from_speaker() -> ImageClassifier:
            speaker = shipped.speaker.get()
            return _SpeakerAsClassifier(speaker, shipped.title) if speaker.predicts_emotions else load()

        return Lazy(doing, from_speaker, shipped.speaker.model)

    @property
    def sentiments(self) -> dict[str, str]:
        return {name: side for entry in self.entries.values() for name, side in entry.emotions.as_dict().items()}

    def able(self, synthetic_image: bool) -> list[Entry]:
        """A speaker of the synthetic gallery would describe any other image as one of its own scenes."""
        return [entry for entry in self.entries.values() if synthetic_image or not entry.synthetic]

    def choose(self, names: str | Sequence[str] | None, synthetic_image: bool) -> tuple[list[Entry], str | None]:
        """The speakers to ask, and what the visitor should know if they are not those asked for."""
        names = [names] if isinstance(names, str) else names
        if unknown := [name for name in names or () if name not in self.entries]:
            raise InputError(f"Unknown speaker {unknown[0]!r}. Choose from: {', '.join(self.entries)}.")
        able = self.able(synthetic_image)
        kept = [entry for entry in able if entry.name in (names or ())]
        chosen = kept or [max(able, key=lambda entry: entry.trained)]
        if len(kept) == len(set(names or ())):
            return chosen, None
        left_out = " and ".join(name for name in dict.fromkeys(names or ()) if self.entries[name] not in able)
        return chosen, f"{left_out} knows only the synthetic gallery, so {chosen[0].name} answers for this picture."


def _entry(name: str, source: str | Path, is_fallback: bool, load: Callable[[str | Path], Speaker]) -> Entry:
    if source == SHIPPED:
        adapter = json.loads(Path(default_speaker_path(), "adapter_config.json").read_bytes())
        speaker = Lazy("Loading Tuned SmolVLM", in_turn(load, source), adapter["base_model_name_or_path"])
        return Entry(name, "Tuned SmolVLM", speaker, trained=True, shipped=True)
    title = Path(source).name.removesuffix("-Instruct") if is_fallback else name
    speaker, record = Lazy(f"Loading {title}", in_turn(load, source), source), load_record(source)
    if record is None:
        return Entry(name, title, speaker)
    grounded, quotes = record.recipe.get("grounded", True), record.speaker == "nn"
    return Entry(name, title, speaker, record.emotions, record.synthetic, True, grounded=grounded, quotes=quotes)


def _reads_images(run: Path) -> bool:
    config = PreTrainedConfig.get_config_dict(run)[0] if (run / "config.json").is_file() else {}
    return all((config.get(name) or {}).get("kind") != "precomputed" for name in ("encoder", "region_encoder"))


def finished_runs(folder: Path) -> list[Path]:
    """The speakers that `train` has left in a folder, those of real data first, without any that cannot read images."""
    runs = [path.parent for path in sorted(folder.glob(f"*/{RECORD}")) if _reads_images(path.parent)]
    records = {run: record for run in runs if (record := load_record(run))}

    def rank(run: Path) -> tuple[bool, float]:
        return records[run].synthetic, -records[run].validation.get("scores", {}).get("cider", 0)

    return sorted(records, key=rank)
