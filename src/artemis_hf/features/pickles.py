"""Reads the authors' pickles as plain data, running none of the code that a pickle can name."""

import collections
import pickle
from collections.abc import Collection
from pathlib import Path
from typing import Any

from artemis_hf.errors import InputError, one_line

_CONTAINERS = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("collections", "Counter"): collections.Counter,
    ("collections", "defaultdict"): lambda *_: {},
    ("builtins", "set"): set,
    ("__builtin__", "set"): set,
}


class Attributes:
    """Takes the place of one of the authors' classes or functions, and only holds what is assigned to it."""


class _Unpickler(pickle.Unpickler):
    stand_ins: Collection[str] = ()

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _CONTAINERS:
            return _CONTAINERS[module, name]
        if name in self.stand_ins:
            return type(name, (Attributes,), {})
        raise pickle.UnpicklingError(f"It asks for {module}.{name}, which is not plain data")


def read_pickle(path: Path, stand_ins: Collection[str] = ()) -> Any:
    """Objects of the classes named in `stand_ins` come back as `Attributes`; any other class is refused."""
    try:
        with path.open("rb") as file:
            unpickler = _Unpickler(file)
            unpickler.stand_ins = stand_ins
            return unpickler.load()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError, IndexError, KeyError) as error:
        raise InputError(f"{path} is not a pickle that can be read safely: {one_line(error)}") from error
