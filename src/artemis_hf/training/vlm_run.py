"""A run that tunes a vision-language model with LoRA."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from artemis_hf.emotions import EMOTIONS
from artemis_hf.errors import InputError, one_line
from artemis_hf.training.assembly import check_generation
from artemis_hf.training.batching import CaptionBatches
from artemis_hf.training.examples import Captions
from artemis_hf.training.hardware import DTYPES
from artemis_hf.training.loading import loading_speaker
from artemis_hf.training.parameters import parameter_groups
from artemis_hf.training.recipe import EncoderRecipe, Recipe, import_class
from artemis_hf.training.run import Run
from artemis_hf.vlm.configuration import VlmConfig
from artemis_hf.vlm.loading import load_chat_model, load_tuned
from artemis_hf.vlm.modeling import VlmModel

_PACKED_CAPTIONS = 8  # attention costs the square of a sequence's length


@dataclass(frozen=True)
class PackedBatches(CaptionBatches):
    """A row is a painting with some of its captions."""

    @cached_property
    def packs(self) -> list[np.ndarray]:
        rows = defaultdict(list)
        for row, painting in enumerate(self.examples.captions.paintings):
            rows[painting].append(row)
        return [part for own in rows.values() for part in np.array_split(own, -(-len(own) // _PACKED_CAPTIONS))]

    @cached_property
    def targets(self) -> np.ndarray:
        lengths = self.examples.targets
        return np.array([lengths[rows].sum() for rows in self.packs], dtype=np.int64)

    def inputs(self, rows: np.ndarray) -> dict[str, torch.Tensor]:
        packs = [self.packs[row] for row in rows]
        images = [self.images[self.examples.captions.paintings[rows[0]]] for rows in packs]
        owners = torch.arange(len(packs)).repeat_interleave(torch.tensor([len(rows) for rows in packs]))
        return self.examples.padded(np.concatenate(packs)) | self.image_inputs(images) | {"image_rows": owners}


class VlmRun(Run):
    batches_class = PackedBatches

    @staticmethod
    def check(recipe: Recipe) -> None:
        _config(recipe)
        check_generation(recipe)
        if import_class(recipe.model, torch.nn.Module) is not VlmModel:
            raise InputError(f"{recipe.model} has no use for the recipe's `lora`. Leave that section out.")
        used = EncoderRecipe(name=recipe.encoder.name, image_size=recipe.encoder.image_size)
        unused = [f"encoder.{name}" for name, value in recipe.encoder if value != getattr(used, name)]
        if unused := unused + [name for name in ("self_critical", "region_encoder") if getattr(recipe, name)]:
            raise InputError(f"A vlm speaker has no use for `{unused[0]}`. Leave it out.")

    def _speaker(self, train: Captions) -> tuple[Any, Any]:
        from peft import LoraConfig, get_peft_model

        if self.regions is not None:
            raise InputError("This recipe has no regions. Use --regions with --model m2 or patch-m2.")
        config, lora, dtype = _config(self.recipe), self.recipe.lora, DTYPES[self.accelerator.mixed_precision]
        assert lora is not None
        before = None if self.init_from is None else VlmConfig.read(self.init_from)
        config.synthetic = self.dataset.synthetic and (before is None or before.synthetic)
        with loading_speaker(self.init_from or self.recipe.encoder.name):
            if self.init_from is None:
                model, processor = load_chat_model(self.recipe.encoder.name, config, dtype)
            else:
                model, processor = load_tuned(self.init_from, config, dtype, trainable=True)
        if reason := model.to(self.accelerator.device).why_no_likelihoods():
            raise InputError(f"{reason} Choose a model built like SmolVLM or LLaVA.")
        if self.init_from is None:
            language = set(model.chat.get_decoder().modules())
            layers = [
                name
                for name, module in model.chat.named_modules()
                if module in language and isinstance(module, torch.nn.Linear)
            ]
            torch.manual_seed(self.recipe.seed)
            settings = LoraConfig(r=lora.rank, lora_alpha=lora.rank, lora_dropout=lora.dropout, target_modules=layers)
            model.adapted = get_peft_model(model.chat, settings)
        if self.accelerator.device.type == "cpu":  # where the fused kernel's backward pass is slow in bf16
            model.chat.get_decoder().set_attn_implementation("eager")
        return model, processor

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return parameter_groups(self.model, self.recipe, {})

    def _fit(self) -> None:
        """A pretrained model has nothing to count."""


def _config(recipe: Recipe) -> VlmConfig:
    if unknown := sorted(recipe.config.keys() - {"question"}):
        raise InputError(f"Unknown setting 'config.{unknown[0]}'. Choose from: question.")
    try:
        config = VlmConfig(
            **recipe.config,
            opening="",
            image_size=recipe.encoder.image_size or VlmConfig().image_size,
            emotions=list(EMOTIONS) if recipe.grounded else None,
            generation=recipe.generation,
            trained=True,
        )
    except ValidationError as error:
        raise InputError(f"The recipe's `config` is wrong: {one_line(error)}") from error
    if recipe.grounded and len(set(config.filled(config.question))) == 1:
        raise InputError("`config.question` does not name the emotion. Put {emotion} or {feeling} in it.")
    return config
