"""The demo's speakers, and which of them answer for an image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from transformers import PreTrainedConfig

from artemis_hf.app.demo.lazy import Lazy, in_turn
from artemis_hf.captioning import Speaker
from artemis_hf.captioning.loading import check_source, name_models
from artemis_hf.captioning.records import RECORD, load_record
from artemis_hf.captioning.vlm.processing import DEFAULT_VLM
from artemis_hf.emotions import ARTEMIS_EMOTIONS, EmotionSet
from artemis_hf.errors import InputError


@dataclass(frozen=True)
class Entry:
    name: str
    """As the API and the address spell it."""
    title: str
    """As the page spells it."""
    synthetic: bool
    trained: bool
    speaker: Lazy[Speaker]
    emotions: EmotionSet
    grounded: bool

    @property
    def asked(self) -> Sequence[str | None]:
        """The emotions that it explains, or None alone if it takes none. Until it is loaded, its record tells."""
        if self.speaker.ready:
            return self.speaker.get().emotions or [None]
        return self.emotions.names if self.grounded else [None]


class Speakers:
    """The given speakers, and last, the chat model `fallback`, which needs no training."""

    def __init__(
        self, sources: Sequence[str | Path], fallback: str, load: Callable[[str | Path], Speaker] = Speaker.load
    ) -> None:
        self.entries: dict[str, Entry] = {}
        named = name_models(sources) if sources else {}
        if Path(fallback).resolve() not in (Path(source).resolve() for source in sources):
            check_source(fallback)
            named[Path(fallback).name if "vlm" in named else "vlm"] = fallback
        for name, source in named.items():
            record = None if source == DEFAULT_VLM else load_record(source)
            title = Path(source).name.removesuffix("-Instruct") if source == fallback else name
            self.entries[name] = Entry(
                name,
                title,
                synthetic=record is not None and record.synthetic,
                trained=record is not None,
                speaker=Lazy(f"Loading {title}", in_turn(load, source), source),
                emotions=record.emotions if record else ARTEMIS_EMOTIONS,
                grounded=record is None or record.recipe.get("grounded", True),
            )
        if all(entry.synthetic for entry in self.entries.values()):
            raise InputError(
                f"{fallback} knows only the synthetic gallery, so it cannot answer for uploads. Leave --vlm out."
            )

    @property
    def sentiments(self) -> dict[str, str]:
        """The emotions on offer: those of the trained speakers, if there are any."""
        trained = [entry for entry in self.entries.values() if entry.trained] or self.entries.values()
        return {name: side for entry in trained for name, side in entry.emotions.as_dict().items()}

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


def _reads_images(run: Path) -> bool:
    config = PreTrainedConfig.get_config_dict(run)[0] if (run / "config.json").is_file() else {}
    return all((config.get(name) or {}).get("kind") != "precomputed" for name in ("encoder", "region_encoder"))


def finished_runs(folder: Path) -> list[Path]:
    """The speakers that `train` has left in a folder, those of real data first, without any that cannot read images."""
    records = {
        path.parent: load_record(path.parent)
        for path in sorted(folder.glob(f"*/{RECORD}"))
        if _reads_images(path.parent)
    }

    def rank(run: Path) -> tuple[bool, float]:
        record = records[run]
        assert record is not None
        return record.synthetic, -record.validation.get("scores", {}).get("cider", 0)

    return sorted(records, key=rank)
