"""Things that take long to load: they are loaded when first needed, and again when their files change."""

import io
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from huggingface_hub import hf_hub_download
from tqdm import tqdm

from artemis_hf.pretrained import locate

_Value = TypeVar("_Value")
_REPORT_SECONDS = 0.4

MODEL_TURN = threading.RLock()
"""Models take turns: side by side they would only share the same cores, and tokenizers are not thread-safe."""


@dataclass(frozen=True)
class Progress:
    """What a visitor is waiting for, and if it is known, the `share` that is done."""

    doing: str
    share: float | None = None


class Lazy(Generic[_Value]):
    """Loads once, however many requests ask at a time. A failure is tried again by the next.

    If `load` needs a `model` of the Hub, its weights are fetched first, so that the download can be watched.
    """

    def __init__(self, doing: str, load: Callable[[], _Value], model: str | Path | None = None) -> None:
        self._doing, self._load, self.model, self._lock = doing, load, model, threading.Lock()
        self._loaded: list[_Value] = []
        self._bars: list[Any] = []

    @property
    def ready(self) -> bool:
        return bool(self._loaded)

    def get(self) -> _Value:
        with self._lock:
            if not self._loaded:
                self._download()
                self._loaded.append(self._load())
        return self._loaded[0]

    def loading(self) -> Iterator[Progress]:
        """Reports until it is ready. The loading goes on if the visitor leaves."""
        if self.ready:
            return
        outcome: Future[_Value] = Future()

        def load() -> None:
            try:
                outcome.set_result(self.get())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=load, daemon=True).start()  # an executor's thread would hold up Ctrl+C
        while not outcome.done():
            yield self._progress()
            wait([outcome], _REPORT_SECONDS)
        outcome.result()

    def _progress(self) -> Progress:
        if not (bars := [bar for bar in self._bars if bar.total]):
            return Progress(f"{self._doing}. This happens only once.")
        done, size = max(bar.n for bar in bars), max(bar.total for bar in bars)
        return Progress(f"Downloading {self.model}: {done / 1e6:,.0f} of {size / 1e6:,.0f} MB.", done / size)

    def _download(self) -> None:
        if self.model is None or Path(self.model).exists():
            return
        bars = self._bars

        class Bar(tqdm):
            def __init__(self, **options: Any) -> None:
                super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())
                bars.append(self)

        with suppress(OSError, ValueError):  # the loader fetches weights of other names, or says what is wrong
            if locate(self.model) == self.model:
                hf_hub_download(str(self.model), "model.safetensors", tqdm_class=Bar)
        bars.clear()


class Watched(Generic[_Value]):
    """What `make` gives, made again once any of `files` is written, replaced or deleted."""

    def __init__(self, make: Callable[[], _Value], files: Iterable[Path]) -> None:
        self._make, self._files = make, [file.absolute() for file in files]
        self._seen, self._value = self._stamps(), make()

    def get(self) -> _Value:
        if (stamps := self._stamps()) != self._seen:
            self._value, self._seen = self._make(), stamps
        return self._value

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for file in self._files:
            with suppress(OSError):
                status = file.stat()
                stamps[file] = status.st_ino, status.st_mtime_ns
        return stamps


def in_turn(load: Callable[..., _Value], *arguments: Any, **options: Any) -> Callable[[], _Value]:
    """transformers changes torch's global defaults while it loads a model."""

    def run() -> _Value:
        with MODEL_TURN:
            return load(*arguments, **options)

    return run
