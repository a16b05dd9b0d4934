"""Region features that were computed elsewhere: the authors' base64 TSV, or HDF5 in the style of COCO's M²."""

import base64
import collections
import hashlib
import logging
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from artemis_hf.cache import DiskCache, cache_folder
from artemis_hf.data import read_table
from artemis_hf.data.images import EXTENSIONS
from artemis_hf.data.names import match_key
from artemis_hf.errors import InputError, one_line
from artemis_hf.features.extraction import StoredImage

_MAX_LINE_BYTES = 32 * 2**20  # about 3,000 regions of 2,048 values
_SHARD_IMAGES = 512
_CONTAINERS = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("collections", "Counter"): collections.Counter,
    ("collections", "defaultdict"): lambda *_: {},
    ("builtins", "set"): set,
    ("__builtin__", "set"): set,
}
logger = logging.getLogger(__name__)

_Entry = tuple[str, Callable[[], np.ndarray]]
"""An image's id, and a function that decodes its features, [regions, size]."""


@dataclass(frozen=True)
class RegionReader:
    cache: DiskCache

    def __call__(self, images: Sequence[StoredImage]) -> torch.Tensor:
        keys = [_key(image.painting) for image in images]
        return torch.from_numpy(self.cache.get([key if key in self.cache else _gap(key) for key in keys]))


@dataclass(frozen=True)
class RegionFile:
    """`ids` maps the file's image ids to paintings: the authors' wikiart_split.pkl, or a CSV with `image_id` and
    `painting_id`. Without it, the ids are the paintings' own.
    """

    path: Path
    ids: Path | None = None

    @classmethod
    def of(cls, path: str | Path | None, ids: str | Path | None) -> "RegionFile | None":
        if path is None and ids is not None:
            raise InputError("--region-ids names the images of a feature file. Give that file with --regions.")
        for file in filter(None, (path, ids)):
            if not Path(file).is_file():
                raise InputError(f"There is no file {file}. Check the path.")
        return None if path is None else cls(Path(path), None if ids is None else Path(ids))

    def feature_size(self) -> int:
        for _, decode in self._entries():
            if len(features := decode()):
                return features.shape[1]
        raise InputError(f"{self.path} holds no region features. Give the authors' TSV, or HDF5 with <id>_features.")

    def reader(self, images: Sequence[StoredImage], regions: int, size: int) -> RegionReader:
        """Copies the paintings' features into the cache, once, cut or zero-padded to `regions`.

        A painting that the file lacks gets no regions, and a warning. If it lacks most, the file or its ids are wrong.
        """
        # Hashing the file would take minutes a run. Unlike its time of modification, a copy cannot keep `st_ctime`.
        stats = [(file.resolve(), file.stat()) for file in (self.path, self.ids) if file]
        files = [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
        cache = DiskCache(cache_folder("features", files, regions, size))
        paintings = {_key(image.painting): image.painting for image in images}
        missing = {key: name for key, name in paintings.items() if key not in cache and _gap(key) not in cache}
        with closing(self._take(missing, regions, size)) as found:  # type: ignore[type-var]
            while missing and (shard := dict(islice(found, _SHARD_IMAGES))):
                cache.add(list(shard), np.stack(list(shard.values())))
        if gaps := [name for key, name in paintings.items() if key not in cache]:
            lacks = f"{self.path} has no features for {len(gaps):,} of {len(paintings):,} paintings, such as {gaps[0]}."
            if 2 * len(gaps) > len(paintings):
                raise InputError(f"{lacks} Give the whole file, and its ids with --region-ids.")
            logger.warning(f"{lacks} The speaker sees no regions in those.")
        new_gaps = [_gap(key) for key in missing]  # remembered, or each run would read the whole file to look for them
        for start in range(0, len(new_gaps), _SHARD_IMAGES):
            keys = new_gaps[start : start + _SHARD_IMAGES]
            cache.add(keys, np.zeros((len(keys), regions, size), np.float16))
        return RegionReader(cache)

    def _take(self, missing: dict[str, str], regions: int, size: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yields the features of the paintings in `missing`, and takes them off it."""
        names = self._names()
        for image_id, decode in tqdm(self._entries(), desc="Regions", unit="image", leave=False, disable=None):
            if missing.pop(key := _key(names.get(image_id, image_id)), None) is None:
                continue
            features, padded = decode()[:regions], np.zeros((regions, size), np.float16)
            if len(features) and (features.shape[1] != size or not (abs(features) <= np.finfo(np.float16).max).all()):
                raise InputError(f"{self.path}: image {image_id} does not have {size} finite values for each region.")
            padded[: len(features)] = features.reshape(-1, size)
            yield key, padded
            if not missing:
                return

    def _names(self) -> dict[str, str]:
        if self.ids is None:
            return {}
        if self.ids.suffix.lower() not in (".pkl", ".pickle"):
            table = read_table(self.ids, ["image_id", "painting_id"])
            return dict(zip(table["image_id"].to_pylist(), table["painting_id"].to_pylist(), strict=True))
        pairs = read_pickle(self.ids)
        try:
            return {str(image_id): str(name) for name, image_id in pairs}
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.ids} is not a list of (painting, id) pairs. Give wikiart_split.pkl.") from error

    def _entries(self) -> Iterator[_Entry]:
        return _hdf5_entries(self.path) if self.path.suffix.lower() in (".h5", ".hdf5") else _tsv_entries(self.path)


def _tsv_entries(path: Path) -> Iterator[_Entry]:
    def decode(place: str, boxes: bytes, text: bytes) -> np.ndarray:
        try:
            values = np.frombuffer(base64.b64decode(text.removeprefix(b"b'").removesuffix(b"'"), validate=True), "<f4")
            return values.reshape(int(boxes), -1) if int(boxes) else values.reshape(0, 0)
        except ValueError as error:
            problem = f"the features are cut short or not base64 float32 ({one_line(error)})"
            raise InputError(f"{place}: {problem}") from error

    with path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, _MAX_LINE_BYTES), b""), start=1):
            cells = [cell.strip(b'" \r\n') for cell in line.removeprefix(b"\xef\xbb\xbf").split(b"\t")]
            if not any(cells) or cells[0].lower() == b"image_id":
                continue
            if len(cells) != 6 or len(line) == _MAX_LINE_BYTES:
                raise InputError(
                    f"{path}, line {number} is not image_id, image_w, image_h, num_boxes, boxes and features, with "
                    f"tabs between them and within {_MAX_LINE_BYTES // 2**20} MB."
                )
            yield cells[0].decode(errors="replace"), partial(decode, f"{path}, line {number}", cells[3], cells[5])


def _hdf5_entries(path: Path) -> Iterator[_Entry]:
    import h5py

    try:
        with h5py.File(path) as file:
            names: list[str] = []
            file.visit(names.append)  # an id with a slash, as in style/painting, makes groups
            for name in (name for name in names if name.endswith("_features")):
                if getattr(file[name], "ndim", 0) != 2:
                    raise InputError(f"{path}: {name} is not a table with one row for each region.")
                yield name.removesuffix("_features"), partial(np.asarray, file[name])
    except OSError as error:
        raise InputError(f"Cannot read {path} as HDF5: {one_line(error)}") from error


def _key(painting: str) -> str:
    name = painting.strip("/")
    return _hash(match_key(name.rpartition(".")[0] if name.lower().endswith(EXTENSIONS) else name))


def _gap(key: str) -> str:
    """The key under which the cache notes that the file lacks a painting."""
    return _hash(f"no {key}")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


class _Unpickler(pickle.Unpickler):
    stand_ins: Collection[str] = ()

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _CONTAINERS:
            return _CONTAINERS[module, name]
        if name in self.stand_ins:
            return type(name, (), {})
        raise pickle.UnpicklingError(f"It asks for {module}.{name}, which is not plain data")


def read_pickle(path: Path, stand_ins: Collection[str] = ()) -> Any:
    """One of the authors' pickles as plain data, running none of the code that it names.

    Objects of the classes named in `stand_ins` come back with their attributes alone. Any other class is refused.
    """
    try:
        with path.open("rb") as file:
            unpickler = _Unpickler(file)
            unpickler.stand_ins = stand_ins
            return unpickler.load()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError, IndexError, KeyError) as error:
        raise InputError(f"{path} is not a pickle that can be read safely: {one_line(error)}") from error
