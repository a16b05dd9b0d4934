"""The metrics of one evaluation, set up once and applied alike to every system and control."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import PurePath

from artemis_hf import metrics
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.evaluation import judges
from artemis_hf.evaluation.metric_names import choose_metrics
from artemis_hf.evaluation.protocols import EvalSet
from artemis_hf.evaluation.scoring import Result, by_emotion, ngram_measurement, per_emotion
from artemis_hf.features.judges import ImageTextModel
from artemis_hf.metrics.image_match import IMAGE_TEXT_MODEL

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
