"""Things that take long to load, and are loaded when first needed."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")

Report = Callable[[str], object]
"""Shows the visitor what they are waiting for."""


class Lazy(Generic[_Value]):
    """Loads once, however many requests ask at a time. A failure is tried again by the next."""

    def __init__(self, doing: str, load: Callable[[], _Value]) -> None:
        self._doing, self._load, self._lock = doing, load, threading.Lock()
        self._loaded: list[_Value] = []

    def get(self, report: Report) -> _Value:
        if not self._loaded:
            report(f"{self._doing} (only the first time)")
        with self._lock:
            if not self._loaded:
                self._loaded.append(self._load())
        return self._loaded[0]
