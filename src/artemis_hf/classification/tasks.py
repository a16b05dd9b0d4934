"""The three things that a classifier can learn: each with its data, its model, its loss and its scores."""

import hashlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from accelerate import Accelerator
from torch.nn import functional
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from artemis_hf.classification import goemotions
from artemis_hf.classification.examples import ImageBatches, LabelledBatches, TextBatches
from artemis_hf.classification.recipe import ClassifierRecipe
from artemis_hf.classification.scores import best_thresholds, multi_label_scores, single_label_scores
from artemis_hf.data import PreparedDataset
from artemis_hf.data.contents import count_votes
from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError
from artemis_hf.features.encoders import load_encoder, quiet_loading
from artemis_hf.features.extraction import PixelReader, cached_features, stored_images
from artemis_hf.models import ImageEmotionConfig, ImageEmotionModel
from artemis_hf.pretrained import loading
from artemis_hf.training.hardware import DTYPES
from artemis_hf.training.parameters import Rates, freeze_encoder

_FITTED_IMAGES = {"features": 4096, "pixel_values": 128}


def label_settings(labels: tuple[str, ...]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {name: index for index, name in enumerate(labels)}}


class Task(ABC):
    """Reads its data when it is made. `build` then makes `model`, `processor` and `batches`, one for each split."""

    pipeline: ClassVar[str]
    choices: ClassVar[tuple[str, ...]] = ("nll", "accuracy")
    dataset: dict[str, Any]
    labels: dict[str, np.ndarray]
    model: Any
    processor: Any
    batches: dict[str, LabelledBatches]

    @abstractmethod
    def __init__(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> None: ...

    @abstractmethod
    def build(self, recipe: ClassifierRecipe, accelerator: Accelerator) -> Rates:
        """Returns the learning rates of the encoder's weights."""

    def loss(self, logits: torch.Tensor, labels: torch.Tensor, smoothing: float) -> torch.Tensor:
        return functional.cross_entropy(logits, labels / labels.sum(1, keepdim=True), label_smoothing=smoothing)

    def scores(self, logits: torch.Tensor, split: str) -> dict[str, float]:
        return single_label_scores(logits, self.labels[split])

    def _open(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> dict[str, Any]:
        """The annotations by split. Classifiers learn from every row unless a subset is named."""
        self.data, subset = PreparedDataset(folder), subset or "full"
        self.dataset = {
            "name": folder.resolve().name,
            "subset": subset,
            "fingerprint": self.data.fingerprint,
            "synthetic": self.data.synthetic,
        }
        wanted = [split for split in splits if split != "validation" or split in self.data.splits(subset)]
        return {split: self.data.rows(subset, split) for split in wanted}


class ImageEmotion(Task):
    """From an image to the share of people who feel each of the nine ArtEmis emotions."""

    pipeline = "image-classification"

    def __init__(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> None:
        votes = {split: count_votes(rows) for split, rows in self._open(folder, subset, splits).items()}
        stored = stored_images(self.data)
        self.images = {split: [stored[name] for name in names] for split, (names, _) in votes.items()}
        self.labels = {split: counts.astype(np.float32) for split, (_, counts) in votes.items()}

    def build(self, recipe: ClassifierRecipe, accelerator: Accelerator) -> Rates:
        if not recipe.encoder.summary or recipe.encoder.regions:
            raise InputError("The classifier reads the encoder's summary. Leave `summary` on and `regions` out.")
        encoder = load_encoder(**recipe.encoder.loading)
        shares = (self.labels["train"] / self.labels["train"].sum(1, keepdims=True)).sum(0) + 0.1
        config = ImageEmotionConfig(
            encoder=encoder.description,
            dropout=recipe.dropout,
            prior=(shares / shares.sum()).tolist(),
            synthetic=self.data.synthetic,
            **label_settings(EMOTIONS),
        )
        self.model, self.processor = ImageEmotionModel(config), encoder.image_processor
        self.model.encoder.load_state_dict(encoder.module.state_dict())
        rates = freeze_encoder(self.model.encoder, recipe.encoder, "encoder")

        read: Any = PixelReader(self.processor)
        if not recipe.encoder.tune:
            images = [image for images in self.images.values() for image in images]
            where: Any = {"device": accelerator.device, "dtype": DTYPES[accelerator.mixed_precision]}
            read = cached_features(encoder.module, self.processor, images, processes=accelerator.state, **where)
        name = "pixel_values" if recipe.encoder.tune else "features"
        self.batches = {key: ImageBatches(images, self.labels[key], name, read) for key, images in self.images.items()}

        order = np.random.default_rng(recipe.seed).permutation(len(self.images["train"]))[: _FITTED_IMAGES[name]]
        parts = (self.batches["train"].inputs(rows.numpy())[name] for rows in torch.from_numpy(order).split(16))
        with torch.no_grad():
            self.model.fit(
                torch.cat([(encoder.module(part) if recipe.encoder.tune else part)[:, :1] for part in parts])
            )
        return rates


class TextEmotion(Task):
    """From an explanation to the one of the nine ArtEmis emotions that its writer felt."""

    pipeline = "text-classification"
    names: ClassVar[tuple[str, ...]] = EMOTIONS
    problem_type: ClassVar[str] = "single_label_classification"

    def __init__(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> None:
        tables = self._open(folder, subset, splits)
        self.texts = {split: rows["utterance"].to_pylist() for split, rows in tables.items()}
        one_hot = np.eye(len(EMOTIONS), dtype=np.float32)
        self.labels = {split: one_hot[rows["emotion"].to_numpy()] for split, rows in tables.items()}

    def build(self, recipe: ClassifierRecipe, accelerator: Accelerator) -> Rates:
        name = recipe.encoder.name
        fix = "Name a text encoder such as BERT that is on the Hub (while online) or in a folder."
        with loading("encoder", name, fix):
            with quiet_loading():
                self.processor = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
                self.model, report = AutoModelForSequenceClassification.from_pretrained(
                    name,
                    dtype=torch.float32,
                    problem_type=self.problem_type,
                    ignore_mismatched_sizes=True,
                    output_loading_info=True,
                    trust_remote_code=False,
                    **label_settings(self.names),
                )
            body = f"{self.model.base_model_prefix}."
            if lost := [key for key in report["missing_keys"] if key.startswith(body) and "pooler" not in key]:
                raise ValueError(f"It has no weights for {min(lost)}.")
            if self.processor.pad_token_id is None:
                raise ValueError("Its tokenizer cannot pad.")
        self.processor.model_max_length = min(recipe.max_tokens, self.processor.model_max_length)
        self.batches = {key: TextBatches(texts, self.labels[key], self.processor) for key, texts in self.texts.items()}
        return freeze_encoder(self.model.base_model, recipe.encoder, "encoder")


class GoEmotions(TextEmotion):
    """From a text to any number of the 28 GoEmotions labels. `config.thresholds` says from which score each counts."""

    choices = ("nll", "macro_f1")
    names = goemotions.LABELS
    problem_type = "multi_label_classification"

    def __init__(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> None:
        if subset is not None:
            raise InputError("GoEmotions has no subsets. Leave --subset out.")
        read = {split: goemotions.read_split(folder, split) for split in splits}
        self.texts = {split: texts for split, (texts, _) in read.items()}
        self.labels = {split: labels for split, (_, labels) in read.items()}
        digest = hashlib.sha256("\n".join(self.texts["train"]).encode() + self.labels["train"].tobytes())
        self.dataset = {"name": "GoEmotions", "subset": None, "fingerprint": digest.hexdigest(), "synthetic": False}

    def build(self, recipe: ClassifierRecipe, accelerator: Accelerator) -> Rates:
        rates = super().build(recipe, accelerator)
        # Starting at each label's frequency spares the first steps from learning that most labels are absent.
        *_, head = (module for module in self.model.modules() if isinstance(module, torch.nn.Linear))
        if head.bias is not None and head.out_features == len(self.names):
            head.bias.data.copy_(torch.from_numpy(self.labels["train"].mean(0)).logit(eps=1e-4))
        return rates

    def loss(self, logits: torch.Tensor, labels: torch.Tensor, smoothing: float) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(logits, labels * (1 - smoothing) + smoothing / 2)

    def scores(self, logits: torch.Tensor, split: str) -> dict[str, float]:
        if split == "validation":
            self.model.config.thresholds = best_thresholds(logits, self.labels[split])
        return multi_label_scores(logits, self.labels[split], self.model.config.thresholds)


TASKS: dict[str, type[Task]] = {"image-emotion": ImageEmotion, "text-emotion": TextEmotion, "goemotions": GoEmotions}
