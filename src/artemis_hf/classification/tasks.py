"""The three things that a classifier can learn: each with its data, its model, its loss and its scores."""

import hashlib
import logging
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch.nn import functional
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from artemis_hf.captioning.classifier import label_settings
from artemis_hf.captioning.records import CLASSIFIER_RECORD
from artemis_hf.classification.examples import (
    GOEMOTIONS_LABELS,
    ImageBatches,
    LabelledBatches,
    TextBatches,
    best_thresholds,
    multi_label_scores,
    read_goemotions,
    single_label_scores,
)
from artemis_hf.data import PreparedDataset
from artemis_hf.data.contents import count_votes
from artemis_hf.errors import InputError
from artemis_hf.features.encoders import load_encoder
from artemis_hf.features.extraction import PixelReader, cached_features, stored_images
from artemis_hf.models import ImageEmotionConfig, ImageEmotionModel
from artemis_hf.pretrained import loading, quiet_loading
from artemis_hf.storage import write_json
from artemis_hf.training.accelerator import RunAccelerator
from artemis_hf.training.batching import Piece
from artemis_hf.training.checkpoints import only_run_in, write_card
from artemis_hf.training.loop import Rates, freeze_encoder
from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe, read_recipe
from artemis_hf.training.run import Run, dataset_facts, recorded_recipe

logger = logging.getLogger(__name__)

_FOLDER = Path(__file__).parent / "recipes"
_MAX_TOKENS = 128
_FITTED_IMAGES = {"features": 4096, "pixel_values": 128}


class ClassifierRecipe(LoopRecipe):
    """docs/classifiers.md explains each setting."""

    encoder: EncoderRecipe
    dropout: float = Field(default=0, ge=0, lt=1)
    max_tokens: PositiveInt = _MAX_TOKENS
    select_by: Literal["nll", "accuracy", "macro_f1"] = "nll"


def load_classifier_recipe(
    task: str, recipe: str | Path, overrides: Mapping[str, Any], begun: Mapping[str, Any] | None = None
) -> ClassifierRecipe:
    resolved = read_recipe(ClassifierRecipe, [_FOLDER / task], recipe, overrides, begun=begun)
    unused = {"max_tokens": resolved.max_tokens != _MAX_TOKENS}
    if task != "image-emotion":
        blank = EncoderRecipe(name=resolved.encoder.name).loading
        unused = {f"encoder.{name}": value != blank[name] for name, value in resolved.encoder.loading.items()}
        unused |= {"dropout": resolved.dropout > 0, "encoder.precision": resolved.encoder.precision != "auto"}
    if name := next(filter(unused.get, unused), None):
        raise InputError(f"{task} has no use for `{name}`. Leave it out.")
    return resolved


class ClassifierRun(Run):
    """A subclass reads its data in `read`. `build` then makes `model`, `processor` and the batches in `splits`."""

    record_file, what = CLASSIFIER_RECORD, "a classifier"
    recipe: ClassifierRecipe
    pipeline: ClassVar[str]
    choices: ClassVar[tuple[str, ...]] = ("nll", "accuracy")
    splits: Mapping[str, LabelledBatches]

    def __init__(
        self,
        task: str,
        recipe: ClassifierRecipe,
        folder: Path,
        data: Path,
        subset: str | None,
        test: bool,
        language: str | None,
    ) -> None:
        if recipe.select_by not in self.choices:
            raise InputError(f"{task} has no {recipe.select_by}. Set `select_by` to {' or '.join(self.choices)}.")
        self.language = language
        dataset = self.read(data, subset, ("train", "validation", "test") if test else ("train", "validation"))
        super().__init__(recipe, folder, dataset, task=task)
        self.record["task"] = task

    @abstractmethod
    def read(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> dict[str, Any]:
        """Returns what the record says of the dataset."""

    @abstractmethod
    def build(self, accelerator: RunAccelerator) -> Rates: ...

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        shares = labels / labels.sum(1, keepdim=True)
        return functional.cross_entropy(logits, shares, label_smoothing=self.recipe.label_smoothing)

    def scores(self, logits: torch.Tensor, split: str) -> dict[str, float]:
        return single_label_scores(logits, self.splits[split].labels)

    def prepare(self, accelerator: RunAccelerator) -> Rates:
        torch.manual_seed(self.recipe.seed)
        rates = self.build(accelerator)
        self.model.to(accelerator.device)
        self.batches, self.objective = self.splits["train"], self._piece_loss
        origin = " of the synthetic gallery" if self.record["dataset"]["synthetic"] else ""
        logger.info(f"Training on {len(self.splits['train'].labels):,} examples{origin}.")
        if "validation" not in self.splits:
            logger.warning("With no validation split there is no early stopping: the last weights are kept.")
        return rates

    def validate(self, model: Any) -> dict[str, float]:
        scores = self._score_split(model, "validation") if "validation" in self.splits else {}
        return {name: value for name, value in scores.items() if name != "items"}

    def score(self) -> None:
        self.record["scores"] = {
            split: self._score_split(self.model, split) for split in self.splits if split != "train"
        }

    def write_extras(self, draft: Path) -> None:
        write_card(draft, "classifier", self.folder.resolve().name, self, self.record, pipeline=self.pipeline)

    def add_test_scores(self, finished: dict[str, Any]) -> dict[str, Any]:
        """For the folder's model, which was saved without them. Only its record and its card are written."""
        with only_run_in(self.folder):
            self.recipe = ClassifierRecipe.model_validate(recorded_recipe(finished))
            self.accelerator = RunAccelerator(self.recipe.model_copy(update={"trackers": []}), self.folder)
            self.build(self.accelerator)
            self.model = type(self.model).from_pretrained(self.folder).to(self.accelerator.device)
            scores = finished["scores"] | {"test": self._score_split(self.model, "test")}
            self.record = finished | {"dataset": self.record["dataset"], "scores": scores}
            if self.accelerator.is_main_process:
                self.write_extras(self.folder)
                write_json(self.folder / self.record_file, self.record)
        return self.record

    def _piece_loss(self, model: Any, piece: Piece) -> torch.Tensor:
        labels = torch.from_numpy(self.splits["train"].labels[piece.rows]).to(self.accelerator.device)
        return self.loss(model(**piece.inputs).logits.float(), labels) * piece.row_share

    def _score_split(self, model: Any, split: str) -> dict[str, float]:
        return self.scores(self.splits[split].logits(model, self.recipe.batch_size, self.accelerator), split)


def _annotations(
    data: PreparedDataset, subset: str | None, splits: tuple[str, ...]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rows by split, and the record's facts. Classifiers learn from every row unless a subset is named."""
    subset = subset or "full"
    wanted = [split for split in splits if split != "validation" or split in data.splits(subset)]
    return {split: data.rows(subset, split) for split in wanted}, dataset_facts(data, subset)


class ImageEmotion(ClassifierRun):
    """From an image to the share of people who feel each emotion."""

    pipeline = "image-classification"

    def read(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> dict[str, Any]:
        tables, facts = _annotations(data := PreparedDataset(folder, self.language), subset, splits)
        votes, stored = {split: count_votes(rows, data.emotions) for split, rows in tables.items()}, stored_images(data)
        self.emotions = data.emotions
        self.images = {split: [stored[name] for name in names] for split, (names, _) in votes.items()}
        self.labels = {split: counts.astype(np.float32) for split, (_, counts) in votes.items()}
        return facts

    def build(self, accelerator: RunAccelerator) -> Rates:
        recipe = self.recipe
        if not recipe.encoder.summary or recipe.encoder.regions:
            raise InputError("The classifier reads the encoder's summary. Leave `summary` on and `regions` out.")
        encoder = load_encoder(**recipe.encoder.loading)
        shares = (self.labels["train"] / self.labels["train"].sum(1, keepdims=True)).sum(0) + 0.1
        config = ImageEmotionConfig(
            encoder=encoder.description,
            dropout=recipe.dropout,
            prior=(shares / shares.sum()).tolist(),
            synthetic=self.record["dataset"]["synthetic"],
            sentiments=list(self.emotions.sentiments),
            **label_settings(self.emotions.names),
        )
        self.model, self.processor = ImageEmotionModel(config), encoder.image_processor
        self.model.encoder.load_state_dict(encoder.module.state_dict())
        rates = freeze_encoder(self.model.encoder, recipe.encoder, "encoder")

        read: Any = PixelReader(self.processor)
        if not recipe.encoder.tune:
            images = [image for images in self.images.values() for image in images]
            dtype = self.settle_precision("encoder", self.model.encoder)
            where: Any = {"device": accelerator.device, "dtype": dtype}
            read = cached_features(encoder.module, self.processor, images, processes=accelerator.state, **where)
        name = "pixel_values" if recipe.encoder.tune else "features"
        self.splits = {key: ImageBatches(images, self.labels[key], name, read) for key, images in self.images.items()}

        order = np.random.default_rng(recipe.seed).permutation(len(self.images["train"]))[: _FITTED_IMAGES[name]]
        parts = (self.splits["train"].inputs(rows.numpy())[name] for rows in torch.from_numpy(order).split(16))
        with torch.no_grad():
            self.model.fit(
                torch.cat([(encoder.module(part) if recipe.encoder.tune else part)[:, :1] for part in parts])
            )
        return rates


class TextEmotion(ClassifierRun):
    """From an explanation to the emotion that its writer felt."""

    pipeline = "text-classification"
    names: tuple[str, ...]
    problem_type: ClassVar[str] = "single_label_classification"

    def read(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> dict[str, Any]:
        tables, facts = _annotations(data := PreparedDataset(folder, self.language), subset, splits)
        self.texts = {split: rows["utterance"].to_pylist() for split, rows in tables.items()}
        self.names, one_hot = data.emotions.names, np.eye(len(data.emotions), dtype=np.float32)
        self.labels = {split: one_hot[rows["emotion"].to_numpy()] for split, rows in tables.items()}
        return facts

    def build(self, accelerator: RunAccelerator) -> Rates:
        recipe, name = self.recipe, self.recipe.encoder.name
        fix = "Name a text encoder such as BERT that is on the Hub (while online) or in a folder."
        with loading("encoder", name, fix) as location:
            with quiet_loading():
                self.processor = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
                self.model, report = AutoModelForSequenceClassification.from_pretrained(
                    location,
                    dtype=torch.float32,
                    problem_type=self.problem_type,
                    ignore_mismatched_sizes=True,
                    output_loading_info=True,
                    use_kernels=False,
                    trust_remote_code=False,
                    **label_settings(self.names),
                )
            body = f"{self.model.base_model_prefix}."
            if lost := [key for key in report["missing_keys"] if key.startswith(body) and "pooler" not in key]:
                raise ValueError(f"It has no weights for {min(lost)}.")
            if self.processor.pad_token_id is None:
                raise ValueError("Its tokenizer cannot pad.")
        self.processor.model_max_length = min(recipe.max_tokens, self.processor.model_max_length)
        self.splits = {key: TextBatches(texts, self.labels[key], self.processor) for key, texts in self.texts.items()}
        return freeze_encoder(self.model.base_model, recipe.encoder, "encoder")


class GoEmotions(TextEmotion):
    """From a text to any number of the 28 GoEmotions labels. `config.thresholds` says from which score each counts."""

    choices = ("nll", "macro_f1")
    names = GOEMOTIONS_LABELS
    problem_type = "multi_label_classification"

    def read(self, folder: Path, subset: str | None, splits: tuple[str, ...]) -> dict[str, Any]:
        if subset is not None or self.language is not None:
            raise InputError("GoEmotions has no subsets, and is in English. Leave --subset and --language out.")
        read = {split: read_goemotions(folder, split) for split in splits}
        self.texts = {split: texts for split, (texts, _) in read.items()}
        self.labels = {split: labels for split, (_, labels) in read.items()}
        digest = hashlib.sha256("\n".join(self.texts["train"]).encode() + self.labels["train"].tobytes())
        return {"name": "GoEmotions", "subset": None, "fingerprint": digest.hexdigest(), "synthetic": False}

    def build(self, accelerator: RunAccelerator) -> Rates:
        rates = super().build(accelerator)
        # Starting at each label's frequency spares the first steps from learning that most labels are absent.
        *_, head = (module for module in self.model.modules() if isinstance(module, torch.nn.Linear))
        if head.bias is not None and head.out_features == len(self.names):
            head.bias.data.copy_(torch.from_numpy(self.labels["train"].mean(0)).logit(eps=1e-4))
        return rates

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        smoothing = self.recipe.label_smoothing
        return functional.binary_cross_entropy_with_logits(logits, labels * (1 - smoothing) + smoothing / 2)

    def scores(self, logits: torch.Tensor, split: str) -> dict[str, float]:
        if split == "validation":
            self.model.config.thresholds = best_thresholds(logits, self.labels[split])
        return multi_label_scores(logits, self.labels[split], self.model.config.thresholds)


TASKS: dict[str, type[ClassifierRun]] = {
    "image-emotion": ImageEmotion,
    "text-emotion": TextEmotion,
    "goemotions": GoEmotions,
}


def train_classifier(
    task: str,
    dataset: str | Path = "artemis_v2",
    *,
    subset: str | None = None,
    language: str | None = None,
    recipe: str | Path = "default",
    settings: Mapping[str, Any] | None = None,
    test: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Train a classifier from images or texts to emotions, and save it with its card.

    Args:
        task: `image-emotion` for the emotions of an image, `text-emotion` for the emotion of a caption, or `goemotions`
            for the 28 GoEmotions labels of any text.
        dataset: A folder made by `prepare`. For `goemotions` it is a folder with `train.tsv` and `dev.tsv`.
        subset: The subset to learn from. By default it is `full`. `goemotions` takes none.
        language: Learn only from the rows in this language. `goemotions` takes none.
        recipe: `default`, `paper`, or the path of a YAML file.
        settings: Values that override the recipe's, by dotted name, as in `{"epochs": 3}`.
        test: Score the test split too.
        resume: Go on from the checkpoint in `out`.
        overwrite: Replace the classifier or the unfinished run that `out` holds.
        out: The model folder to write. By default it is `runs/TASK`.

    Returns:
        The run's record. Its `scores` are by split: `validation`, and `test` if that was asked for.
    """
    if task not in TASKS:
        raise InputError(f"Unknown classifier {task!r}. Choose one of: {', '.join(TASKS)}.")
    folder = Path(out or Path("runs") / task)
    begun = ClassifierRun.begun_recipe(folder) if resume else None
    resolved = load_classifier_recipe(task, recipe, settings or {}, begun)
    run = TASKS[task](task, resolved, folder, Path(dataset).expanduser(), subset, test, language)
    record = run.complete(resume, overwrite)
    return run.add_test_scores(record) if test and "test" not in record["scores"] else record
