"""How far a study is, and what it has found."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from artemis_hf.emotions import SENTIMENTS, sentiment_of
from artemis_hf.studies.database import transaction
from artemis_hf.studies.study import STATUSES, Study

_Z = 1.959964


def study_status(study: Study | str | Path) -> dict[str, Any]:
    """Counts, and for the answers that are not rejected: the sentiments and no-image share, or the preference."""
    study = study if isinstance(study, Study) else Study(study)
    settings = study.settings
    kept = "FROM answers JOIN leases USING (token) WHERE status != 'rejected'"
    with transaction(study.folder, write=False) as database:
        tasks, finished, filled = database.execute(
            "SELECT count(*), sum(answered >= :n), sum(min(answered, :n)) FROM tasks", {"n": settings.per_task}
        ).fetchone()
        statuses = dict(database.execute("SELECT status, count(*) FROM answers GROUP BY status").fetchall())
        emotions = dict(database.execute(f"SELECT emotion, count(*) {kept} GROUP BY emotion").fetchall())
        (annotators,) = database.execute(f"SELECT count(DISTINCT annotator) {kept}").fetchone()
        votes = [tuple(row) for row in database.execute(f"SELECT sum(speaker = 0), count(*) {kept} GROUP BY task")]
    status = {
        "kind": settings.kind,
        "synthetic": settings.synthetic,
        "paintings": tasks,
        "finished_paintings": finished,
        "answers_wanted": tasks * settings.per_task,
        "answers_missing": tasks * settings.per_task - filled,
        "annotators": annotators,
        "answers": {name: statuses.get(name, 0) for name in STATUSES},
    }
    if settings.kind == "compare":
        return status | {"speakers": list(settings.speakers), "preference": preference(votes) if votes else None}
    no_image = emotions.pop(None, 0)
    if settings.kind == "contrast":
        status["no_image_share"] = no_image / (no_image + sum(emotions.values())) if no_image or emotions else None
    counts = {side: sum(n for name, n in emotions.items() if sentiment_of(name) == side) for side in SENTIMENTS}
    return status | {"sentiments": counts}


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
    lines = ["The paintings are the synthetic gallery's."] * status["synthetic"]
    lines += [
        f"Finished paintings: {status['finished_paintings']:,} of {status['paintings']:,}. "
        f"Answers still missing: {status['answers_missing']:,} of {status['answers_wanted']:,}. "
        f"Annotators: {status['annotators']:,}.",
        "Answers: " + ", ".join(f"{count:,} {name}" for name, count in status["answers"].items()) + ".",
    ]
    if status.get("no_image_share") is not None:
        lines.append(f"No Image Available: {status['no_image_share']:.1%}.")
    if total := sum(status.get("sentiments", {}).values()):
        shares = (f"{count / total:.1%} {name}" for name, count in status["sentiments"].items())
        lines.append(f"Sentiment: {', '.join(shares)}.")
    if result := status.get("preference"):
        (first, second), (low, high) = status["speakers"], result["interval"]
        lines.append(
            f"{first} is preferred to {second} in {result['share']:.1%} of {result['votes']:,} votes "
            f"(95% interval: {low:.1%} to {high:.1%})."
        )
    return lines
