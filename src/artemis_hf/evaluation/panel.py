"""The metrics of one evaluation, set up once and applied alike to every speaker and control."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from artemis_hf import metrics
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.evaluation.judges import EmotionJudge, SpecificityJudge
from artemis_hf.evaluation.metric_names import choose_metrics
from artemis_hf.evaluation.protocols import Exam
from artemis_hf.evaluation.scoring import Result, ngram_measurement, per_emotion

METRICS = (*metrics.NGRAM_METRICS, "diversity", "specificity", "emotional_alignment")


class Panel:
    """With no `names`, every metric that can run here does, and `notes` says why any other did not."""

    def __init__(
        self, dataset: PreparedDataset, exam: Exam, names: Sequence[str] | None, classifier: str | None = None
    ) -> None:
        self.names, self.notes = choose_metrics(names, METRICS)
        self.judges: dict[str, Any] = {}
        builders: dict[str, Callable[[], Any]] = {
            "specificity": lambda: SpecificityJudge.of(dataset, exam),
            "emotional_alignment": lambda: EmotionJudge.of(dataset, classifier),
        }
        for name in (name for name in builders if name in self.names):
            try:
                self.judges[name] = builders[name]()
            except InputError as error:
                if names is not None or (classifier is not None and name == "emotional_alignment"):
                    raise
                self.notes.append(f"{name} is left out. {error}")
        self.training_captions = None
        if "diversity" in self.names and "train" in dataset.splits("full"):
            self.training_captions = dataset.rows("full", "train")["utterance"].to_pylist()
        self.data = ("synthetic-" if dataset.synthetic else "") + dataset.fingerprint[:8]

    def score(self, name: str, exam: Exam, captions: list[str], emotion_source: str) -> Result:
        result = Result(name, exam, captions, self._signature(exam, emotion_source), [])
        if ngram_names := [name for name in self.names if name in metrics.NGRAM_METRICS]:
            with warnings.catch_warnings(record=True, category=metrics.DegenerateCiderWarning, action="always") as seen:
                result.measurements.append(ngram_measurement(exam, captions, ngram_names))
            said = [str(item.message) for item in seen]
            if said and exam.protocol.references == "same-emotion":
                said = ["CIDEr is degenerate for some emotions, which have too few paintings in this split."]
            self.notes += [note for note in dict.fromkeys(said) if note not in self.notes]
            result.per_emotion = per_emotion(exam, captions, ngram_names)
        result.measurements += [judge(exam, captions) for judge in self.judges.values()]
        if "diversity" in self.names:
            result.diversity = metrics.diversity(captions, self.training_captions)
        return result

    def _signature(self, exam: Exam, emotion_source: str) -> str:
        return metrics.signature(
            protocol=f"{exam.protocol.name}-approximate" if exam.approximate else exam.protocol.name,
            data=f"{self.data}/{exam.name}",
            tokenizer=exam.protocol.tokenizer,
            emotion=emotion_source,
            judge=",".join(judge.name for judge in self.judges.values()) or "none",
        )
