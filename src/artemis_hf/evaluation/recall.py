"""An evaluation of the very same files with the very same options is not worked out twice."""

import hashlib
import json
import logging
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from artemis_hf import metrics
from artemis_hf.evaluation.report import others_captions, own_files, restore_evaluation
from artemis_hf.evaluation.systems import System, is_file
from artemis_hf.features.devices import fast_dtype, process_state
from artemis_hf.features.memo import Memo

logger = logging.getLogger(__name__)

_SUMMARY = "summary"
_LIBRARIES = ("numpy", "scikit-learn", "torch", "transformers")


@cache
def scorer_identity() -> list[Any]:
    """What decides a score, beside the captions, the data and the judges."""
    package, device = Path(__file__).parents[1], process_state().device
    code = _digest(path for path in package.rglob("*") if path.suffix in (".py", ".jinja", ".txt"))
    return [code, [version(name) for name in _LIBRARIES], device.type, fast_dtype(device)]


class Recall:
    """The summary and the files of one evaluation. `judges` are the names or folders of the models that judge."""

    def __init__(self, systems: Mapping[str, Any], judges: Iterable[Any], out: Path | None, *options: Any) -> None:
        given = [[name, system, _content(Path(system))] for name, system in systems.items()]
        folders = [_content(Path(judge)) for judge in judges if judge]
        self.out, kept = out, out and others_captions(out)
        self.memo = Memo("evaluation", scorer_identity(), metrics.meteor_available(), given, folders, kept, options)

    @staticmethod
    def suits(systems: Iterable[System]) -> bool:
        """Whether files on this machine say all that there is to know of them."""
        return process_state().num_processes == 1 and all(is_file(each) or _is_whole_speaker(each) for each in systems)

    def restore(self) -> dict[str, Any] | None:
        """The summary, with the files written again, if this evaluation has been done."""
        if not (known := self.memo.read([_SUMMARY])):
            return None
        summary, names = json.loads(known[_SUMMARY])
        if self.out is not None:
            restore_evaluation(self.out, {name: zlib.decompress(each) for name, each in self.memo.read(names).items()})
        logger.info("Nothing has changed since this evaluation was done, so it is recalled. --no-cache does it anew.")
        return summary

    def keep(self, summary: dict[str, Any]) -> None:
        files = {} if self.out is None else own_files(self.out, summary)
        packed = {name: zlib.compress(content, 1) for name, content in files.items()}
        self.memo.write(packed | {_SUMMARY: json.dumps([summary, list(files)]).encode()})


def _is_whole_speaker(system: System) -> bool:
    """A folder with all its weights, of a kind whose code is ours."""
    try:
        config = json.loads(Path(system, "config.json").read_bytes())  # type: ignore[arg-type]
        return config["model_type"].startswith("artemis_")
    except (OSError, ValueError, TypeError, KeyError):
        return False


def _content(path: Path) -> str:
    return _digest(path.iterdir() if path.is_dir() else [path])


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, paths)):
        with path.open("rb") as file:
            digest.update(ascii(path.name).encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
