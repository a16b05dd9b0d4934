"""How far a study is, and what it has found."""

import json
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from artemis_hf.emotions import SENTIMENTS
from artemis_hf.studies.database import Settings
from artemis_hf.studies.review import STATUSES
from artemis_hf.studies.study import Study, as_study

_Z = 1.959964
_CURVE_POINTS = 60
_KEPT = """
FROM answers JOIN leases USING (token)
WHERE status != 'rejected' AND task NOT IN (SELECT id FROM tasks WHERE expected IS NOT NULL)
"""
_TASKS = "SELECT count(*), sum(answered >= :n), sum(min(answered, :n)) FROM tasks WHERE expected IS NULL"


def study_status(study: Study | str | Path) -> dict[str, Any]:
    """Report how far a study is, and what its answers show.

    Args:
        study: A `Study`, or its folder.

    Returns:
        What `artemis-hf collect status --json` prints: counts, and a comparison's `preference` for the first speaker
            or else the `sentiments` and their `balance` as answers arrived, which in a contrastive round includes the
            dataset's labels. These findings leave out rejected answers and attention checks.
    """
    study = as_study(study)
    settings = study.settings
    with study.database.read() as database:
        tasks, finished, filled = database.execute(_TASKS, {"n": settings.per_task}).fetchone()
        statuses = dict(database.execute("SELECT status, count(*) FROM answers GROUP BY status").fetchall())
        status = {
            "kind": settings.kind,
            "synthetic": settings.synthetic,
            "paused": bool(database.execute("SELECT paused FROM controls").fetchone()[0]),
            "paintings": tasks,
            "finished_paintings": finished,
            "answers_wanted": tasks * settings.per_task,
            "answers_missing": tasks * settings.per_task - filled,
            "annotators": database.execute(f"SELECT count(DISTINCT annotator) {_KEPT}").fetchone()[0],
            "answers": {name: statuses.get(name, 0) for name in STATUSES},
            "flags": dict(database.execute("SELECT kind, count(*) FROM flags GROUP BY kind").fetchall()),
        }
        if settings.kind != "compare":
            return status | _sentiments(database, settings)
        votes = [tuple(row) for row in database.execute(f"SELECT sum(speaker = 0), count(*) {_KEPT} GROUP BY task")]
    return status | {"speakers": list(settings.speakers), "preference": preference(votes) if votes else None}


def _sentiments(database: sqlite3.Connection, settings: Settings) -> dict[str, Any]:
    (last,) = database.execute("SELECT coalesce(max(id), 0) FROM answers").fetchone()
    query = f"SELECT id / ? AS batch, emotion, count(*) {_KEPT} GROUP BY batch, emotion ORDER BY batch"
    earlier = _earlier_sentiments(database, settings)
    counts: Counter[str] = Counter()
    points = {-1: _shares(earlier, 0)} if earlier else {}
    no_image = 0
    for batch, emotion, count in database.execute(query, [last // _CURVE_POINTS + 1]):
        if emotion is None:
            no_image += count
        else:
            counts[settings.emotions.sentiment(emotion)] += count
            points[batch] = _shares(earlier + counts, counts.total())
    found: dict[str, Any] = {"sentiments": {side: counts[side] for side in SENTIMENTS}, "balance": [*points.values()]}
    if settings.kind == "contrast":
        found["no_image_share"] = no_image / (no_image + counts.total()) if no_image or counts else None
        found["balance_of"] = "dataset" if settings.earlier_votes else "biased paintings"
    return found


def _earlier_sentiments(database: sqlite3.Connection, settings: Settings) -> Counter[str]:
    """A contrastive round of format 1 knows only the votes of the paintings that are its tasks."""
    votes = settings.earlier_votes
    if settings.kind == "contrast" and not votes:
        rows = database.execute("SELECT json_extract(content, '$.votes') FROM tasks WHERE expected IS NULL")
        votes = np.sum([json.loads(row[0]) for row in rows], axis=0).tolist()
    counts: Counter[str] = Counter()
    for sentiment, count in zip(settings.emotions.sentiments, votes, strict=False):
        counts[sentiment] += count
    return counts


def _shares(counts: Mapping[str, int], answers: int) -> dict[str, float]:
    return {"answers": answers} | {side: counts[side] / sum(counts.values()) for side in ("positive", "negative")}


def preference(votes: Sequence[tuple[int, int]]) -> dict[str, Any]:
    """The first speaker's share and its 95% Wilson interval, from each painting's votes for it and votes in all.

    People tend to agree on a painting, so the count is divided by the design effect of those clusters.
    """
    wins, totals = np.array(votes, dtype=float).T
    count, share = totals.sum(), wins.sum() / totals.sum()
    if len(votes) == 1 or share in (0, 1):  # no spread to estimate it from: each painting counts once
        effective = float(len(votes))
    else:
        variance = len(votes) / (len(votes) - 1) * np.square(wins - share * totals).sum() / count**2
        effective = float(np.clip(share * (1 - share) / max(variance, 1e-12), len(votes), count))
    centre = (share + _Z**2 / (2 * effective)) / (1 + _Z**2 / effective)
    reach = _Z * np.sqrt(share * (1 - share) / effective + _Z**2 / (4 * effective**2)) / (1 + _Z**2 / effective)
    interval = [max(0.0, float(centre - reach)), min(1.0, float(centre + reach))]
    return {"share": float(share), "interval": interval, "votes": int(count), "paintings": len(votes)}


def describe(status: dict[str, Any]) -> list[str]:
    """`study_status` in sentences."""
    lines = ["The paintings are the synthetic gallery's."] if status["synthetic"] else []
    if status["paused"]:
        lines.append("The study is paused.")
    lines += [
        f"Finished paintings: {status['finished_paintings']:,} of {status['paintings']:,}. "
        f"Answers still missing: {status['answers_missing']:,} of {status['answers_wanted']:,}. "
        f"Annotators: {status['annotators']:,}.",
        "Answers: " + ", ".join(f"{count:,} {name}" for name, count in status["answers"].items()) + ".",
    ]
    if status["flags"]:
        lines.append("Flags: " + ", ".join(f"{count:,} {kind}" for kind, count in status["flags"].items()) + ".")
    if status.get("no_image_share") is not None:
        lines.append(f"No Image Available: {status['no_image_share']:.1%}.")
    if total := sum(status.get("sentiments", {}).values()):
        shares = (f"{count / total:.1%} {name}" for name, count in status["sentiments"].items())
        lines.append(f"Sentiment: {', '.join(shares)}.")
    if status["kind"] == "contrast" and len(status["balance"]) > 1:
        before, *_, now = (
            f"{point['positive']:.1%} positive, {point['negative']:.1%} negative" for point in status["balance"]
        )
        lines.append(f"Labels of the {status['balance_of']}: {before} before, and {now} with these answers.")
    if result := status.get("preference"):
        (first, second), (low, high) = status["speakers"], result["interval"]
        lines.append(
            f"{first} is preferred to {second} in {result['share']:.1%} of {result['votes']:,} votes "
            f"(95% interval: {low:.1%} to {high:.1%})."
        )
    return lines
