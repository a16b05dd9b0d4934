"""Look-alikes of the opposite sentiment, and the candidates among which an annotator picks one (section 4.1)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from artemis_hf.captioning.classifier import ImageClassifier
from artemis_hf.contrast.index import Index
from artemis_hf.data.images import Picture, as_rgb
from artemis_hf.data.matching import Matcher
from artemis_hf.data.names import Name
from artemis_hf.emotions import BIAS_THRESHOLD, OPPOSITE, leaning, require_threshold
from artemis_hf.errors import InputError
from artemis_hf.features.search import Search, sketch


@dataclass(frozen=True)
class Match:
    painting_id: str
    image: str
    similarity: float
    sentiment: str
    score: float
    emotion: str
    explanation: str | None
    """An annotator's reason for that emotion."""
    predicted: bool


@dataclass(frozen=True)
class Opposites:
    """The query as it was understood, and what was found. With no `results`, the `message` says why."""

    painting_id: str | None
    """Set if the query is in the index."""
    sentiment: str
    score: float | None
    emotion: str | None
    explanation: str | None
    predicted: bool
    predicted_by: str | None
    results: list[Match]
    message: str | None
    synthetic: bool


def find_opposites(
    index: Index | str | Path,
    query: Picture,
    *,
    count: int = 5,
    sentiment: str | None = None,
    classifier: ImageClassifier | str | Path | None = None,
    threshold: float = BIAS_THRESHOLD,
) -> Opposites:
    """The nearest paintings that are biased the other way than `query`: an image, its file, or an indexed id.

    The query's sentiment is the given one, else the index's for that very picture, else the prediction of
    `classifier`, by default as in `ImageClassifier.load`. People's votes can be neutral; a prediction takes a side.
    """
    require_threshold(threshold)
    if sentiment not in (None, *OPPOSITE):
        raise InputError(f"Unknown sentiment {sentiment!r}. Choose positive or negative.")
    if count < 1:
        raise InputError(f"The count must be at least 1, not {count}.")
    index = index if isinstance(index, Index) else Index(index)
    row = _find_row(index, query)
    known = {} if row is None else index.paintings.slice(row, 1).to_pylist()[0]
    score, emotion, judge = known.get("score"), known.get("emotion"), index.predicted_by
    if row is None:
        image = as_rgb(query)
        vector = index.embed(image)
    if sentiment is not None:
        score = emotion = judge = None
    elif row is None:
        if not isinstance(classifier, ImageClassifier):
            classifier = ImageClassifier.load(classifier, emotions=None if classifier else index.emotions)
        same_encoder = classifier.encoder_fingerprint == index.encoder_fingerprint
        probabilities = classifier.predict_vector(vector) if same_encoder else classifier.predict(image)
        score, judge = float(classifier.scores(probabilities)[0]), classifier.name
        emotion = classifier.emotions.typical(probabilities[0].tolist(), score)
    sentiment = sentiment or leaning(score or 0, 0 if judge else threshold)

    results, message = [], None
    if sentiment not in OPPOSITE:
        message = (
            f"This painting is neutral: its emotional score, {score:+.2f}, is within {threshold} of zero, so it has no "
            "opposite. Give its sentiment yourself: positive or negative."
        )
    else:
        allowed = index.scores < -threshold if sentiment == "positive" else index.scores > threshold
        if row is None:
            found = index.search.near(vector, count, allowed, sketch(image))
        else:
            found = index.search.around(np.array([row]), count, allowed)
        pairs = zip(found.rows[0].tolist(), found.similarities[0].tolist(), strict=True)
        results = [_match(index, other, similarity) for other, similarity in pairs if other >= 0]
        if not results:
            message = f"The index holds no {OPPOSITE[sentiment]} painting, other than any copies of this one."
    painting = known.get("painting_id")
    said = known.get("explanation") if emotion else None
    return Opposites(
        painting, sentiment, score, emotion, said, judge is not None, judge, results, message, index.synthetic
    )


def _find_row(index: Index, query: Picture) -> int | None:
    if not isinstance(query, str | Path):
        return None
    if Path(query).is_file():
        return index.row_of(Path(query))
    ids, name = index.paintings["painting_id"].to_pylist(), Name.of("", str(query))
    if name.id in ids:
        return ids.index(name.id)
    matches = Matcher(ids).match([name])
    if name not in matches.found:
        raise InputError(
            f"{name.id} is neither an image file nor one painting of {index.folder}, such as {ids[0]}. "
            f"{matches.problems[name]}"
        )
    return ids.index(matches.found[name])


def _match(index: Index, row: int, similarity: float) -> Match:
    (painting,) = index.paintings.slice(row, 1).to_pylist()
    return Match(
        painting_id=painting["painting_id"],
        image=str(index.folder / painting["file_name"]),
        similarity=similarity,
        sentiment=leaning(painting["score"], 0),
        score=painting["score"],
        emotion=painting["emotion"],
        explanation=painting.get("explanation"),
        predicted=index.predicted_by is not None,
    )


def choose_candidates(
    search: Search,
    scores: np.ndarray,
    *,
    threshold: float = BIAS_THRESHOLD,
    pool: int = 100,
    nearest: int = 12,
    strongest: int = 12,
) -> dict[int, list[int]]:
    """For the row of each biased painting, the rows of its candidates.

    Of its `pool` nearest paintings they are the `nearest` nearest, and then the `strongest` others whose emotional
    `scores` lie furthest on its own side of zero, the nearer of equals first. Where there are too few, the list is
    shorter.
    """
    require_threshold(threshold)
    if min(nearest, strongest) < 0 or not 0 < nearest + strongest <= pool:
        raise InputError(
            f"Cannot take {nearest} nearest and {strongest} strongest candidates from a pool of {pool}. "
            "Ask for at least one, and no more than the pool."
        )
    biased = np.flatnonzero(np.abs(scores) > threshold)
    candidates = {}
    for row, around in zip(biased.tolist(), search.around(biased, pool).rows, strict=True):
        first, rest = np.split(around[around >= 0], [nearest])
        strength = scores[rest] * np.sign(scores[row])
        order = np.argsort(-strength, kind="stable")[:strongest]
        candidates[row] = [*first.tolist(), *rest[order[strength[order] > 0]].tolist()]
    return candidates
