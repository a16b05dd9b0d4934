"""Applies one evaluation's metrics alike to every system and control, with intervals and paired tests."""

import random
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from sklearn.feature_extraction.text import TfidfVectorizer

from artemis_hf import metrics
from artemis_hf.captioning import Speaker
from artemis_hf.captioning.decoding import caption_paintings
from artemis_hf.data import PreparedDataset
from artemis_hf.emotions import FEELINGS
from artemis_hf.errors import InputError
from artemis_hf.evaluation import judges
from artemis_hf.evaluation.judges import Measurement
from artemis_hf.evaluation.protocols import PROTOCOLS, EvalSet, Item, Key, build_eval_set
from artemis_hf.evaluation.systems import Entry
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.region_files import RegionFile
from artemis_hf.metrics import Statistics
from artemis_hf.metrics.image_match import IMAGE_TEXT_MODEL, ImageTextModel
from artemis_hf.metrics.ngrams import choose_metrics, summarise_emotions
from artemis_hf.metrics.tokenizer import Tokenizer

# Each metric that needs a model, and the role of that model. Two metrics can share one.
_ROLES = {
    "specificity": "specificity",
    "emotional_alignment": "classifier",
    "emotion_control": "classifier",
    "fluency": "fluency",
    "image_match": "image_match",
    "pair_accuracy": "image_match",
}
_NAMEABLE = ("fluency", "image_match", "specificity")
_IN_JUDGE_FIELD = ("specificity", "emotional_alignment")  # of the signature; each other judge has its own field
METRICS = (*metrics.NGRAM_METRICS, "diversity", *_ROLES)
_CARD_METRICS = ("bleu", "rouge_l", "cider", "diversity")
CONTROLS = ("fixed sentence", "nine emotion sentences", "emotion sentences", "one annotator")
_FIXED, _NINE, _EMOTIONS, _ANNOTATOR = CONTROLS
_MAX_CANDIDATES, _MAX_ITEMS, _SHORTLIST = 50_000, 2_000, 40


@dataclass
class Result:
    """`not_counted` are the metrics whose judge is a model that the system is built on."""

    name: str
    eval_set: EvalSet
    captions: list[str]
    signature: str = ""
    measurements: dict[str, Measurement] = field(default_factory=dict)
    per_emotion: dict[str, Any] = field(default_factory=dict)
    diversity: dict[str, float] = field(default_factory=dict)
    not_counted: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        parts = self.measurements.values()
        scores = {key: score for part in parts for key, score in part.statistics.scores().items()}
        return {
            "name": self.name,
            "items": len(self.captions),
            "scores": scores | self.diversity,
            "intervals": {key: bounds for part in parts for key, bounds in part.intervals().items()},
            "per_emotion": self.per_emotion,
            "not_counted": [key for name in self.not_counted for key in self.measurements[name].statistics.scores()],
            "signature": self.signature,
        }


class Scorer:
    """With no `names`, every metric that can run here does, and `notes` says why any other did not.

    `models` names other judges than the default ones. A metric whose judge is `None` there is left out.
    """

    def __init__(
        self,
        data: PreparedDataset,
        eval_set: EvalSet,
        names: Sequence[str] | None,
        classifier: str | None = None,
        models: Mapping[str, str | None] | None = None,
    ) -> None:
        if unknown := set(models or ()) - set(_NAMEABLE):
            raise InputError(f"There is no judge of {min(unknown)!r} to name. Choose from: {', '.join(_NAMEABLE)}.")
        named = {role: model and str(model) for role, model in (models or {}).items()}
        named |= {"classifier": classifier} if classifier else {}
        self.names, self.notes = choose_metrics(names, METRICS, eval_set.english)
        self.judges: dict[str, judges.Judge] = {}
        for name, build in _builders(data, eval_set, named).items():
            role = _ROLES[name]
            if name not in self.names or (role in named and named[role] is None):
                continue
            if name == "pair_accuracy" and not eval_set.anchors:
                self.notes.append(f"{name} is left out. These paintings have no contrastive rows with an anchor.")
                continue
            try:
                self.judges[name] = build()
            except InputError as error:
                if names is not None or role in named:
                    raise
                self.notes.append(f"{name} is left out. {error}")
        self.training_captions = None
        if "diversity" in self.names and "train" in data.splits("full"):
            self.training_captions = data.rows("full", "train")["utterance"].to_pylist()
        self.data = ("synthetic-" if data.synthetic else "") + data.fingerprint[:8]

    def score(
        self,
        name: str,
        eval_set: EvalSet,
        captions: list[str],
        emotion_source: str,
        probes: Sequence[str] = (),
        built_on: Sequence[str] = (),
    ) -> Result:
        """`probes` are the captions of `eval_set.probes`, and `built_on` the pretrained models in the system."""
        result = Result(name, eval_set, captions, self.signature(eval_set, emotion_source))
        if ngram_names := [each for each in self.names if each in metrics.NGRAM_METRICS]:
            self._count_ngrams(result, ngram_names)
        for metric, judge in self.judges.items():
            if (measurement := judge(eval_set, probes if metric == "emotion_control" else captions)) is None:
                continue
            result.measurements[metric] = measurement
            if judge.source and _short(judge.source) in map(_short, built_on):
                result.not_counted.append(metric)
        for source in dict.fromkeys(self.judges[metric].source or "" for metric in result.not_counted):
            shared = " and ".join(metric for metric in result.not_counted if self.judges[metric].source == source)
            self.notes.append(
                f"{name} is built on {_short(source)}, which judges {shared}: that does not count for it."
            )
        if "diversity" in self.names:
            result.diversity = metrics.diversity(captions, self.training_captions, tokenizer=eval_set.word_tokenizer)
            if not eval_set.english:
                del result.diversity["similes"]
        return result

    def _count_ngrams(self, result: Result, names: list[str]) -> None:
        eval_set = result.eval_set
        with warnings.catch_warnings(record=True, category=metrics.DegenerateCiderWarning, action="always") as seen:
            result.measurements["ngrams"] = ngram_measurement(eval_set, result.captions, names)
            said = [str(each.message) for each in seen if each.category is metrics.DegenerateCiderWarning]
            # Small emotions get no note: the report has their counts and intervals.
            result.per_emotion = per_emotion(eval_set, by_emotion(eval_set, result.captions, names))
        if said and eval_set.protocol.references == "same-emotion":
            said = ["CIDEr is degenerate for some emotions, which have too few paintings in this split."]
        self.notes += [note for note in dict.fromkeys(said) if note not in self.notes]

    def signature(self, eval_set: EvalSet, emotion_source: str) -> str:
        names = {metric: judge.name for metric, judge in self.judges.items()}
        return metrics.signature(
            protocol=f"{eval_set.protocol.name}-approximate" if eval_set.approximate else eval_set.protocol.name,
            data=f"{self.data}/{eval_set.name}",
            tokenizer=eval_set.tokenizer,
            **({"language": eval_set.language} if eval_set.language else {}),
            emotion=emotion_source,
            judge=",".join(name for metric, name in names.items() if metric in _IN_JUDGE_FIELD) or "none",
            **{metric: name for metric, name in names.items() if metric not in _IN_JUDGE_FIELD},
        )


def _builders(
    data: PreparedDataset, eval_set: EvalSet, named: Mapping[str, str | None]
) -> dict[str, Callable[[], judges.Judge]]:
    listener = cache(lambda: judges.EmotionJudge(data, eval_set, named.get("classifier")))
    image_text = cache(lambda: ImageTextModel(named.get("image_match") or IMAGE_TEXT_MODEL))
    return {
        "specificity": lambda: judges.SpecificityJudge(data, eval_set, named.get("specificity")),
        "emotional_alignment": listener,
        "emotion_control": lambda: judges.EmotionControlJudge(eval_set, listener()),
        "fluency": lambda: judges.FluencyJudge(data, eval_set, named.get("fluency")),
        "image_match": lambda: judges.ImageMatchJudge(data, eval_set, image_text()),
        "pair_accuracy": lambda: judges.PairJudge(data, eval_set, image_text()),
    }


def _short(model: str) -> str:
    """The same for a Hub id and for a folder that it was saved to under its name."""
    return PurePath(model).name.lower()


def compare(first: Result, second: Result) -> dict[str, Any]:
    """The paired test's p-value for each metric that counts for both."""
    p_values: dict[str, float] = {}
    for name, ours in first.measurements.items():
        if name in second.measurements and name not in first.not_counted + second.not_counted:
            p_values |= metrics.paired_test(ours.statistics, second.measurements[name].statistics, ours.paintings)
    return {"first": first.name, "second": second.name, "p_values": p_values}


def ngram_measurement(eval_set: EvalSet, captions: Sequence[str], names: Sequence[str]) -> Measurement:
    if eval_set.protocol.references == "same-emotion":
        return _mean_of_corpora(list(by_emotion(eval_set, captions, names).values()))
    references = [item.references for item in eval_set.items]
    return Measurement(_statistics(eval_set, captions, references, names), eval_set.items)


def by_emotion(eval_set: EvalSet, captions: Sequence[str], names: Sequence[str]) -> dict[str, Measurement]:
    """The paper's breakdown: each emotion is a corpus, of the items that have a reference with that emotion."""
    parts = {}
    for emotion in eval_set.emotions:
        pairs = zip(eval_set.items, captions, strict=True)
        if own := [pair for pair in pairs if pair[0].emotion == emotion and emotion in pair[0].reference_emotions]:
            items, texts = zip(*own, strict=True)
            draw = partial(metrics.same_emotion_references, emotion=emotion, emotion_set=eval_set.emotions)
            references = [draw(item.references, item.reference_emotions) for item in items]
            parts[emotion] = Measurement(_statistics(eval_set, texts, references, names), items)
    return parts


def per_emotion(eval_set: EvalSet, parts: Mapping[str, Measurement]) -> dict[str, Any]:
    """As `metrics.per_emotion_scores` gives them, with `intervals` by emotion and a `mean_interval`."""
    if not parts:
        return {}
    scores = {emotion: part.statistics.scores() for emotion, part in parts.items()}
    intervals = {emotion: part.intervals() for emotion, part in parts.items()}
    return {
        key: summarise_emotions({name: scores.get(name, {}).get(key) for name in eval_set.emotions}, eval_set.emotions)
        | {"intervals": {emotion: intervals[emotion][key] for emotion in parts}, "mean_interval": bounds}
        for key, bounds in _mean_of_corpora(list(parts.values())).intervals().items()
    }


def _statistics(eval_set: EvalSet, captions: Sequence[str], references: list[Any], names: Sequence[str]) -> Statistics:
    texts, average = list(map(eval_set.protocol.written, captions)), eval_set.protocol.meteor_average
    return metrics.ngram_statistics(texts, references, names, tokenizer=eval_set.tokenizer, meteor_average=average)


def _mean_of_corpora(measurements: Sequence[Measurement]) -> Measurement:
    """Statistics that score each part as a corpus and average the scores; a resample may leave a part empty."""
    parts = [each.statistics for each in measurements]

    def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
        blocks = np.split(sums, len(parts), axis=1)
        present = np.array([block[:, 0] > 0 for block in blocks])
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = [part.score_sums(block[:, 1:]) for part, block in zip(parts, blocks, strict=True)]
        return {key: np.mean([each[key] for each in scores], axis=0, where=present) for key in scores[0]}

    values = block_diag(*(np.column_stack([np.ones(len(part)), part.values]) for part in parts))
    return Measurement(Statistics.of(values, formula), [item for each in measurements for item in each.items])


def score_controls(
    data: PreparedDataset, eval_set: EvalSet, scorer: Scorer, notes: list[str]
) -> list[tuple[Entry, Result]]:
    """The rows that show what a score is worth."""
    controls, keys = [], [item.key for item in eval_set.items + eval_set.probes]

    def add(name: str, captions: dict[Key, str], emotion_source: str, own: EvalSet = eval_set) -> None:
        entry = Entry(name, captions)
        probes = entry.of(own.probes) if own is eval_set else []
        controls.append((entry, scorer.score(name, own, entry.of(own.items), emotion_source, probes)))

    if {"train", "validation"} <= set(data.splits("full")):
        validation = build_eval_set(data, PROTOCOLS["default"], None, "validation")
        candidates = data.rows("full", "train")["utterance"].to_pylist()
        sentence = best_fixed_sentence(candidates, validation.items, validation.tokenizer)
        add(_FIXED, dict.fromkeys(keys, sentence), "none")
    else:
        notes.append("There is no fixed-sentence control: it needs a train and a validation split.")
    if "emotional_alignment" in scorer.judges and eval_set.english:
        sentences = {key: f"This makes me feel {FEELINGS.get(key[1], key[1])}." for key in keys}
        add(_NINE if len(eval_set.emotions) == 9 else _EMOTIONS, sentences, eval_set.protocol.emotion_source)
    own, captions = eval_set.by_annotator()
    if captions:
        add(_ANNOTATOR, {item.key: text for item, text in zip(own.items, captions, strict=True)}, "annotated", own)
    else:
        notes.append("There is no annotator control: it needs paintings with several captions.")
    return controls


def best_fixed_sentence(candidates: Sequence[str], items: Sequence[Item], tokenizer: Tokenizer = "ptb") -> str:
    """The candidate with the highest CIDEr when given for all `items`, from a shortlist by a rough CIDEr."""
    rng = random.Random(0)
    distinct = sorted(set(candidates))
    pool = rng.sample(distinct, min(len(distinct), _MAX_CANDIDATES))
    drawn = rng.sample(items, min(len(items), _MAX_ITEMS))
    references = [metrics.tokenize(item.references, tokenizer) for item in drawn]
    tokens = metrics.tokenize(pool, tokenizer)

    def cider(index: int) -> float:
        said = [tokens[index]] * len(references)
        return metrics.ngram_statistics(said, references, ["cider"], tokenizer="whitespace").scores()["cider"]

    rough = _rough_cider(tokens, [text for texts in references for text in texts])
    # With too few items for CIDEr, the tie goes to the rough score.
    with warnings.catch_warnings(action="ignore", category=metrics.DegenerateCiderWarning):
        return pool[max(np.argsort(-rough, kind="stable")[:_SHORTLIST], key=cider)]


def _rough_cider(candidates: list[str], references: list[str]) -> np.ndarray:
    """The mean TF-IDF cosine with the references, for 1 to 4 words, times CIDEr's mean length penalty."""
    similarity = np.zeros(len(candidates))
    lengths = np.bincount([len(text.split()) for text in references])
    for size in range(1, min(4, len(lengths) - 1) + 1):
        vectorizer = TfidfVectorizer(ngram_range=(size, size), token_pattern=r"\S+", binary=True)
        vectors = vectorizer.fit_transform(candidates + references)
        similarity += vectors[: len(candidates)] @ np.asarray(vectors[len(candidates) :].mean(axis=0)).ravel()
    gaps = np.array([len(text.split()) for text in candidates])[:, None] - np.arange(len(lengths))
    return similarity * (np.exp(-(gaps**2) / 72) @ lengths)


def _on_validation(speaker: Speaker, data: PreparedDataset, subset: str, **options: Any) -> tuple[EvalSet, list[str]]:
    eval_set, images = build_eval_set(data, PROTOCOLS["default"], subset, "validation"), stored_images(data)
    requests = [(images[item.painting], item.emotion) for item in eval_set.items]
    return eval_set, [caption.text for caption in caption_paintings(speaker, requests, **options)]


def validation_cider(speaker: Speaker, data: PreparedDataset, subset: str, read: Any) -> float:
    eval_set, captions = _on_validation(speaker, data, subset, read=read)
    return ngram_measurement(eval_set, captions, ["cider"]).statistics.scores()["cider"]


def score_on_validation(
    speaker: Speaker, data: PreparedDataset, subset: str, regions: RegionFile | None
) -> dict[str, Any]:
    """The quick scores for a model's card."""
    eval_set, captions = _on_validation(speaker, data, subset, regions=regions)
    asked = "annotated" if speaker.emotions else "none"
    summary = Scorer(data, eval_set, _CARD_METRICS).score("speaker", eval_set, captions, asked).summary()
    return {key: summary[key] for key in ("scores", "intervals", "signature")}
