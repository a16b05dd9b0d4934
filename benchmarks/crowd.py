"""Simulated workers on a large contrastive study, over loopback, with the server killed twice.

    python benchmarks/crowd.py [--workers 200] [--tasks 50000] [--seconds 90]

It exits with an error unless every acknowledged answer is stored once, and no other.
"""

import argparse
import http.client
import json
import os
import random
import re
import socket
import string
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
from PIL import Image
from tables import print_table

from artemis_hf.app import add_user
from artemis_hf.data.image_store import store_folder
from artemis_hf.studies import Study, create_link
from artemis_hf.studies.database import Settings, create_database, new_study

HOST = "127.0.0.1"
DRAFT_SECONDS = 3  # as often as the page sends one while someone types
DASHBOARD_SECONDS = 10
PATIENCE_SECONDS = 120
PASSWORD = "only for this run"


def explanation(rng: random.Random) -> str:
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 8))) for _ in range(15))


def make_study(folder: Path, tasks: int, earlier: int) -> Study:
    """Each task has 24 candidates. The `earlier` answers, by other people, make it a study that is under way."""
    rng = random.Random(0)
    (folder / "pictures").mkdir()
    Image.effect_noise((300, 300), 30).convert("RGB").save(folder / "pictures" / "noise.jpg", quality=90)
    with new_study(folder / "study") as draft:
        (picture,) = store_folder(folder / "pictures", draft).to_pylist()
        votes = {"votes": [0, 2, 3, 0, 0, 0, 0, 0, 0], "sentiment": "positive"}
        contents = {row: votes | {"candidates": rng.sample(range(tasks), 24)} for row in range(tasks)}
        settings = Settings("contrast", synthetic=True, earlier_votes=[tasks * count for count in votes["votes"]])
        create_database(draft, settings, [picture | {"painting": str(row)} for row in range(tasks)], contents)
    study = Study(folder / "study")
    rows = [
        {
            "token": str(n),
            "task": n % tasks + 1,
            "name": f"earlier {n // 50}",
            "image": n % tasks,
            "text": explanation(rng),
        }
        for n in range(earlier)
    ]
    with study.database.write() as database:
        for statement in (
            "INSERT OR IGNORE INTO workers (name) VALUES (:name)",
            "INSERT INTO leases VALUES (:token, :task, :name, 'answered', 0, 0, 0)",
            "INSERT INTO answers (token, image, emotion, explanation, words, submitted, status) "
            "VALUES (:token, :image, 'fear', :text, :text, 0, 'approved')",
            "UPDATE tasks SET answered = answered + 1 WHERE id = :task",
        ):
            database.executemany(statement, rows)
    return study


class Crowd:
    def __init__(self, port: int, options: argparse.Namespace) -> None:
        self.port, self.options, self.open = port, options, True
        self.times: dict[str, list[float]] = defaultdict(list)
        self.waits: dict[str, list[float]] = defaultdict(list)
        """With the attempts that found the server down."""
        self.acknowledged: list[tuple[str, str]] = []

    def ask(self, what: str, path: str, form: dict | None = None, cookie: str = "") -> tuple[bytes, dict[str, str]]:
        """One request, sent again until the server answers it."""
        headers = {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded", "Cookie": cookie}
        first = time.monotonic()
        while (start := time.monotonic()) < first + PATIENCE_SECONDS:
            try:
                with closing(http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE_SECONDS)) as connection:
                    connection.request("GET" if form is None else "POST", path, urlencode(form or {}), headers)
                    reply = connection.getresponse()
                    body = reply.read()
            except (OSError, http.client.HTTPException):
                time.sleep(random.uniform(1, 3))
                continue
            if reply.status >= 400:
                raise RuntimeError(f"{what} got status {reply.status}: {body[:300]!r}")
            self.times[what].append(time.monotonic() - start)
            self.waits[what].append(time.monotonic() - first)
            return body, dict(reply.getheaders())
        raise TimeoutError(f"The server did not answer {what}.")

    def work(self, number: int, link: str) -> None:
        rng, pace = random.Random(f"worker {number}"), self.options.task_seconds
        time.sleep(rng.uniform(0, pace))
        _, headers = self.ask("enter", f"{link}?PROLIFIC_PID=w{number}&STUDY_ID=s&SESSION_ID=s{number}")
        following = home = headers["location"].removeprefix("..")
        self.ask("enter", f"{home}/consent", {"version": 0, "agree": "true"})
        self.ask("enter", f"{home}/instructions", {})
        while self.open:
            page = self.ask("get a task", following)[0].decode()
            for picture in re.findall(r'<img src="(work/[^"]+)"', page)[: self.options.pictures]:
                self.ask("picture", f"/{picture}")
            (token,) = re.findall(r'name="token" value="(\w+)"', page)
            form = {"token": token, "choice": rng.randrange(24), "emotion": "fear", "explanation": explanation(rng)}
            drafts, rest = divmod(rng.uniform(0.5, 1.5) * pace, DRAFT_SECONDS)
            for edited in range(int(drafts)):
                time.sleep(DRAFT_SECONDS)
                self.ask("draft", f"{home}/draft", form | {"version": f"tab={edited + 1}"})
            time.sleep(rest)
            following = "/" + json.loads(self.ask("store an answer", f"{home}/answer", form)[0])["next"]
            self.acknowledged.append((f"prolific:w{number}", form["explanation"]))

    def watch(self) -> None:
        cookie = self.ask("sign in", "/login", {"username": "eve", "password": PASSWORD})[1]["set-cookie"].split(";")[0]
        while self.open:
            self.ask("dashboard", "/review/figures", cookie=cookie)
            time.sleep(DASHBOARD_SECONDS)


def run(folder: Path, options: argparse.Namespace) -> bool:
    study = make_study(folder, options.tasks, options.earlier)
    add_user(folder / "users.csv", "eve", PASSWORD, role="reviewer")
    with socket.create_server((HOST, 0)) as probe:
        crowd = Crowd(probe.getsockname()[1], options)
    link = urlsplit(create_link(study, "prolific", f"http://{HOST}", quota=10_000, completion_code="DONE")).path
    command = [sys.executable, "-m", "artemis_hf", "collect", "serve", study.folder, "--users", folder / "users.csv"]
    command += ["--host", HOST, "--port", str(crowd.port)]
    jobs, server = [], None
    with ThreadPoolExecutor(options.workers + 1) as pool:
        try:
            for life in range(3):
                if server:
                    server.kill()
                    server.wait()
                server = subprocess.Popen(command, stderr=None if options.verbose else subprocess.DEVNULL)
                crowd.ask("start", "/")
                if life == 0:
                    jobs = [
                        pool.submit(crowd.watch),
                        *(pool.submit(crowd.work, n, link) for n in range(options.workers)),
                    ]
                time.sleep(options.seconds / 3)
            crowd.open = False
            for job in jobs:
                job.result()
        finally:
            crowd.open = False
            if server:
                server.kill()
                server.wait()

    print(f"{options.workers} workers, {options.tasks:,} tasks; load {os.getloadavg()[0]:.1f}, {os.cpu_count()} cores")
    rows = []
    for what in ("get a task", "store an answer", "draft", "picture", "dashboard"):
        if times := crowd.times[what]:
            seconds = *np.percentile(times, [50, 95, 99]), np.percentile(crowd.waits[what], 95)
            rows.append([what.capitalize(), f"{len(times):,}", *(f"{1000 * value:,.0f} ms" for value in seconds)])
    print_table("crowd", ["Request", "Count", "Median", "95th percentile", "99th", "95th, with restarts"], rows)
    stored = Counter((row["annotator"], row["explanation"]) for row in Study(study.folder).answers("pending"))
    acknowledged = Counter(crowd.acknowledged)
    lost, extra = (acknowledged - stored).total(), (stored - acknowledged).total()
    restart = f"{max(crowd.waits['start'][1:]):.0f} s"
    header = ["Answers acknowledged", "Lost", "Stored twice or unacknowledged", "Slowest restart"]
    print_table("crowd-answers", header, [[f"{acknowledged.total():,}", lost, extra, restart]])
    return bool(acknowledged) and stored == acknowledged


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=200, choices=range(1, 301), metavar="1..300")
    parser.add_argument("--tasks", type=int, default=50_000)
    parser.add_argument("--earlier", type=int, default=50_000, help="Answers in the study at the start.")
    parser.add_argument(
        "--seconds", type=int, default=90, choices=range(3, 601), metavar="3..600", help="Server's time up."
    )
    parser.add_argument("--task-seconds", type=float, default=10, help="A worker's mean time for a task.")
    parser.add_argument("--pictures", type=int, default=4, help="How many of a task's 25 pictures are fetched.")
    parser.add_argument("--verbose", action="store_true", help="Show the server's messages.")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not run(Path(temporary), parser.parse_args()))
