"""The metrics that need a model: specificity among look-alike paintings, and the emotion heard in a caption."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from artemis_hf import metrics
from artemis_hf.captioning.records import trained_classifier
from artemis_hf.data import PreparedDataset
from artemis_hf.errors import InputError
from artemis_hf.evaluation.protocols import Exam
from artemis_hf.evaluation.scoring import Measurement
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import stored_images
from artemis_hf.features.search import Search, embed_images
from artemis_hf.metrics.specificity import SENTENCE_ENCODER, load_sentence_encoder

logger = logging.getLogger(__name__)

IMAGE_ENCODER = "timm/resnet18.a1_in1k"
NEIGHBOURS = 24
_MAX_JUDGE_CAPTIONS = 50_000


@dataclass(frozen=True)
class SpecificityJudge:
    """Each painting's first caption is left out of its references, since it is the annotator control's."""

    references: dict[Any, Sequence[str]]
    neighbours: dict[Any, Sequence[str]]
    sentence_encoder: Any

    @classmethod
    def of(cls, dataset: PreparedDataset, exam: Exam) -> "SpecificityJudge":
        references: dict[Any, Sequence[str]] = {
            painting: notes.raw[1:] for painting, notes in exam.annotations.items() if len(notes.raw) > 1
        }
        if len(references) < 2:
            raise InputError("Specificity needs two or more paintings that have two or more captions each.")
        sentence_encoder = load_sentence_encoder(SENTENCE_ENCODER)
        stored = stored_images(dataset)
        images = [stored[painting] for painting in references]
        vectors = embed_images(load_encoder(IMAGE_ENCODER, grid_size=0), images, torch.float32)
        paintings = list(references)
        nearest = Search(vectors).around(np.arange(len(images)), min(NEIGHBOURS, len(images) - 1)).rows.tolist()
        neighbours: Any = {
            name: [paintings[other] for other in row] for name, row in zip(paintings, nearest, strict=True)
        }
        return cls(references, neighbours, sentence_encoder)

    @property
    def name(self) -> str:
        rivals = len(next(iter(self.neighbours.values())))
        return f"{Path(SENTENCE_ENCODER).name}+{Path(IMAGE_ENCODER).name}@{rivals}"

    def __call__(self, exam: Exam, captions: Sequence[str]) -> Measurement:
        pairs = [(item.painting, text) for item, text in zip(exam.items, captions, strict=True)]
        paintings, texts = zip(*(pair for pair in pairs if pair[0] in self.references), strict=True)
        statistics = metrics.specificity_statistics(
            texts, paintings, self.references, self.neighbours, model=self.sentence_encoder
        )
        return Measurement(statistics, paintings)


@dataclass(frozen=True)
class EmotionJudge:
    name: str
    classifier: Any

    @classmethod
    def of(cls, dataset: PreparedDataset, classifier: str | None) -> "EmotionJudge":
        """The named text classifier, else this dataset's `runs/text-emotion`, else a TF-IDF logistic regression."""
        classifier = classifier or trained_classifier("text-emotion", dataset)
        if classifier is not None:
            judge = cls(_model_name(classifier), classifier)
            metrics.alignment_statistics(["A trial, to fail early."], ["awe"], classifier=classifier)
            return judge
        logger.info("Emotions are judged by TF-IDF. `artemis-hf train-classifier text-emotion` makes a better judge.")
        table = dataset.rows("full", "train")
        table = table.take(sorted(random.Random(0).sample(range(len(table)), min(len(table), _MAX_JUDGE_CAPTIONS))))
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=2, max_iter=300, tol=1e-3))
        try:
            model.fit(table["utterance"].to_pylist(), table["emotion"].to_numpy())
        except ValueError as error:
            raise InputError("The training captions have too few words or emotions to fit a judge.") from error
        return cls(f"tfidf-logistic@{dataset.fingerprint[:8]}", model.predict)

    def __call__(self, exam: Exam, captions: Sequence[str]) -> Measurement:
        emotions = [item.emotion for item in exam.items]
        # v1's majority rule is about one caption for each painting.
        votes = [exam.annotations[item.painting].emotions for item in exam.items]
        statistics = metrics.alignment_statistics(
            captions, emotions, votes if exam.protocol.item == "painting" else None, classifier=self.classifier
        )
        return Measurement(statistics, [item.painting for item in exam.items])


def _model_name(source: str) -> str:
    """A folder's name does not tell one training from the next, so its weights' hash is added."""
    if not Path(source).is_dir():
        return source
    digest = hashlib.sha256()
    for path in sorted(Path(source).glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"{Path(source).resolve().name}@{digest.hexdigest()[:8]}"
