"""What an evaluation leaves on disk."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from artemis_hf.evaluation.scoring import Result
from artemis_hf.storage import atomic_folder, write_json

SCORES, _CAPTIONS, _REPORT = "scores.json", "captions", "report.html"


def write_evaluation(out: Path, summary: dict[str, Any], results: Sequence[Result], report: str) -> None:
    with atomic_folder(out, (SCORES, _CAPTIONS, _REPORT)) as folder:
        (folder / _CAPTIONS).mkdir()
        if (out / _CAPTIONS).is_dir():  # the user may keep other systems' captions there
            shutil.copytree(out / _CAPTIONS, folder / _CAPTIONS, symlinks=True, dirs_exist_ok=True)
            before = json.loads((out / SCORES).read_bytes())
            for row in before["models"] + before["controls"]:
                captions_file(folder, row["name"]).unlink(missing_ok=True)
        for result in results:
            _write_captions(captions_file(folder, result.name), result)
        write_json(folder / SCORES, summary)
        (folder / _REPORT).write_text(report, encoding="utf-8")


def captions_file(folder: Path, name: str) -> Path:
    return folder / _CAPTIONS / f"{name.replace('/', '--').replace(', ', '-').replace(' ', '-')}.jsonl"


def _write_captions(path: Path, result: Result) -> None:
    with path.open("w", encoding="utf-8") as file:
        for item, caption in zip(result.task.items, result.captions, strict=True):
            row = {
                "painting_id": item.painting,
                "emotion": item.emotion,
                "prediction": result.task.protocol.written(caption),
                "references": item.references,
                "reference_emotions": item.reference_emotions,
            }
            file.write(json.dumps(row, ensure_ascii=False) + "\n")
