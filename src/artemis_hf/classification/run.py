"""What every classifier's run shares: its settings, its loss and its scores."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from torch.nn import functional

from artemis_hf.captioning.records import CLASSIFIER_RECORD
from artemis_hf.classification.examples import LabelledBatches, single_label_scores
from artemis_hf.errors import InputError
from artemis_hf.training.accelerator import RunAccelerator
from artemis_hf.training.batching import Piece
from artemis_hf.training.checkpoints import write_card
from artemis_hf.training.optimization import Rates
from artemis_hf.training.recipe import EncoderRecipe, LoopRecipe, read_recipe
from artemis_hf.training.run import Run

logger = logging.getLogger(__name__)

_FOLDER = Path(__file__).parent / "recipes"
_MAX_TOKENS = 128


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
    unused, blank = (
        {"max_tokens": resolved.max_tokens != _MAX_TOKENS},
        EncoderRecipe(name=resolved.encoder.name).loading,
    )
    if task != "image-emotion":
        unused = {f"encoder.{name}": value != blank[name] for name, value in resolved.encoder.loading.items()}
        unused |= {"dropout": resolved.dropout > 0, "encoder.precision": resolved.encoder.precision != "auto"}
    if name := next(filter(unused.get, unused), None):
        raise InputError(f"{task} has no use for `{name}`. Leave it out.")
    return resolved


class ClassifierRun(Run):
    """A subclass reads its data in `read`. `build` then makes `model`, `processor` and the batches in `splits`."""

    record_file, what = CLASSIFIER_RECORD, "a classifier"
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
        self.recipe, self.record["task"] = recipe, task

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

    def _piece_loss(self, model: Any, piece: Piece) -> torch.Tensor:
        labels = torch.from_numpy(self.splits["train"].labels[piece.rows]).to(self.accelerator.device)
        return self.loss(model(**piece.inputs).logits.float(), labels) * piece.row_share

    def _score_split(self, model: Any, split: str) -> dict[str, float]:
        return self.scores(self.splits[split].logits(model, self.recipe.batch_size, self.accelerator), split)
