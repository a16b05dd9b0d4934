"""Whole commands on real paintings, each in a fresh process, beside an earlier version: a part of speed.py.

The sample is the folder `artemis-sample` in $ARTEMIS_REAL_DATA.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import artemis_hf
from artemis_hf.data import find_images

SHARED_METRICS = "bleu,meteor,rouge_l,cider,diversity,specificity,emotional_alignment"  # all that 0.1.0 has
CSVS = "artemis_dataset_release_v0.csv", "Contrastive.csv"
OURS = Path(artemis_hf.__file__).parents[1]
Row = dict[str, Any]


@dataclass
class Waits:
    """`release` is the earlier version's `src`, and the first of `speakers` was trained by it."""

    release: Path
    speakers: list[Path]
    folder: Path
    paintings: int
    share: float
    dataset: Path | None = None
    cache: Path | None = None

    @property
    def sample(self) -> Path:
        return Path(os.environ["ARTEMIS_REAL_DATA"], "artemis-sample").resolve()

    def run(self, source: Path, *arguments: object, cache: Path | None = None) -> tuple[float, float]:
        """The command's seconds and peak gigabytes. Without a `cache`, it starts with an empty one."""
        shutil.rmtree(empty := self.folder / "empty-cache", ignore_errors=True)
        environment = os.environ | {"PYTHONPATH": str(source), "ARTEMIS_HF_CACHE": str(cache or empty)}
        command, started, peak = [sys.executable, "-m", "artemis_hf", *map(str, arguments)], time.perf_counter(), 0
        process = psutil.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        if process.returncode:
            sys.exit(f"Failed: {' '.join(command)}")
        return time.perf_counter() - started, peak / 1e9

    def first_caption(self) -> Iterator[Row]:
        """The best of two, so that the files are in memory for both sides."""
        command = "caption", self._pictures(1)[0], "--model", self.speakers[0], "--emotion", "awe"
        yield _row("caption, one picture", *(min(self.run(side, *command) for _ in range(2)) for side in self._sides))

    def caption(self) -> Iterator[Row]:
        command = "caption", *self._pictures(self.paintings), "--emotion", "awe", "--model"
        before = self.run(self.release, *command, self.speakers[0])
        for speaker in self.speakers:
            title = f"caption, {self.paintings} paintings, {speaker.name} --fast"
            yield _row(title, before, self.run(OURS, *command, speaker, "--fast"))

    def cold_run(self) -> Iterator[Row]:
        """Each side trains its own default SAT."""
        command = "train", "--dataset", self._prepared(self.share), "--subset", "full", "--out"
        runs = {side: self.folder / name for side, name in zip(self._sides, ("theirs", "ours"), strict=True)}
        row = _row(
            f"cold SAT run, {self.share:.0%} of the sample", *(self.run(side, *command, runs[side]) for side in runs)
        )
        for run in runs.values():
            record = json.loads((run / "training.json").read_bytes())
            row[f"{run.name}_run"] = {
                key: record["run"][key] for key in ("feature_seconds", "training_seconds", "steps")
            }
        yield row

    def evaluate(self) -> Iterator[Row]:
        """The earlier version keeps only features between runs, and finds those that our first run leaves."""
        cache, other = self.cache or self.folder / "cache", self.folder / "other-speaker"
        shutil.copytree(self.speakers[0], other)
        settings = json.loads((other / "generation_config.json").read_bytes())
        settings["min_new_tokens"] = 14  # so that nearly all its captions are new
        (other / "generation_config.json").write_text(json.dumps(settings), encoding="utf-8")
        options = "--dataset", self.dataset or self._prepared(1), "--metrics", SHARED_METRICS, "--out"
        self.run(OURS, "evaluate", self.speakers[0], *options, "first", cache=cache)
        before = self.run(self.release, "evaluate", self.speakers[0], *options, "before", cache=cache)
        for title, speaker in (("the same speaker again", self.speakers[0]), ("another speaker", other)):
            yield _row(f"evaluate, {title}", before, self.run(OURS, "evaluate", speaker, *options, "next", cache=cache))

    @property
    def _sides(self) -> tuple[Path, Path]:
        return self.release, OURS

    def _pictures(self, count: int) -> list[Path]:
        return random.Random(0).sample(find_images([self.sample / "wikiart"]), count)

    def _prepared(self, share: float) -> Path:
        """A seeded share of the paintings, prepared by the earlier version so that both can read it."""
        (folder := self.folder / f"sample-{share}").mkdir()
        for name in (*CSVS, "splits.csv"):
            with (self.sample / name).open(encoding="utf-8", newline="") as file:
                rows = [row for row in csv.DictReader(file) if random.Random(row["painting"]).random() < share]
            with (folder / name).open("w", encoding="utf-8", newline="") as file:
                (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
                writer.writerows(rows)
        files = *(folder / name for name in CSVS), "--splits", folder / "splits.csv"
        self.run(self.release, "prepare", *files, "--images", self.sample / "wikiart", "--out", folder / "data")
        return folder / "data"


def _row(title: str, theirs: tuple[float, float], ours: tuple[float, float]) -> Row:
    measured = {"unit": "seconds", "theirs": theirs[0], "ours": ours[0], "ratio": theirs[0] / ours[0]}
    return {"name": title, "against": "the release", **measured, "gigabytes": ours[1]}
