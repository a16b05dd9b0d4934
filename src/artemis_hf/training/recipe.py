"""A recipe: every setting of a training run, read from YAML and checked."""

import copy
import json
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)
from pydantic import ValidationError as SettingError

from artemis_hf.captioning.contract import KINDS
from artemis_hf.errors import InputError, one_line
from artemis_hf.models.modeling_encoder import Stream

_FOLDER = Path(__file__).parent / "recipes"
_Share = Annotated[float, Field(ge=0, lt=1)]
_Schema = TypeVar("_Schema", bound="LoopRecipe")
MACHINE_SETTINGS = {"gradient_accumulation", "precision", "threads", "checkpoint_minutes", "trackers"}
# Importing runs code, so a folder cannot name the classes.
_NOT_RESUMED = MACHINE_SETTINGS | {"max_steps", "model", "processor"}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class EncoderRecipe(_Section):
    name: str
    pretrained: bool = True
    image_size: PositiveInt | None = None
    resample: Literal["bilinear", "bicubic", "lanczos"] = "bicubic"
    grid_size: NonNegativeInt | None = 4
    summary: bool = True
    regions: PositiveInt | None = None
    precision: Literal["auto", "float32", "bf16", "fp16", "int8"] = "auto"
    tune: bool = False
    frozen: list[str] = []
    learning_rate: PositiveFloat = 1e-4

    @property
    def loading(self) -> dict[str, Any]:
        """The arguments of `load_encoder`."""
        return self.model_dump(exclude={"precision", "tune", "frozen", "learning_rate"})


class TextRecipe(_Section):
    min_count: PositiveInt = 3
    min_words: PositiveInt = 1
    max_percentile: float = Field(default=100, gt=0, le=100)
    truncate: PositiveInt = 50
    shortest_percentile: float = Field(default=0, ge=0, le=50)
    spelled: bool = False


class SelfCriticalRecipe(_Section):
    candidates: int = Field(default=5, ge=2)
    sample: bool = True
    max_words: PositiveInt = 20
    emotion_reward: NonNegativeFloat = 0


class PairsRecipe(_Section):
    weight: PositiveFloat = 0.3
    rivals: Literal["auto", "anchors", "look-alikes"] = "auto"


class LoraRecipe(_Section):
    rank: PositiveInt = 16
    dropout: _Share = 0
    descriptions: str | None = None


class LoopRecipe(_Section):
    """The settings of the training loop, whatever it trains."""

    epochs: NonNegativeInt = 10
    min_steps: NonNegativeInt = 0
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 64
    batch_per_gpu: bool = False
    gradient_accumulation: PositiveInt = 1
    learning_rate: PositiveFloat = 1e-3
    betas: tuple[_Share, _Share] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0
    label_smoothing: _Share = 0
    clip_norm: PositiveFloat | None = 5
    schedule: Literal["linear", "plateau", "noam", "constant"] = "linear"
    warmup_steps: NonNegativeInt = 0
    select_by: str = "nll"
    patience: PositiveInt = 5
    seed: int = Field(default=2021, ge=0, lt=2**32)

    precision: Literal["auto", "float32", "bf16", "fp16"] = "auto"
    threads: PositiveInt | None = None
    checkpoint_minutes: NonNegativeFloat = 5
    trackers: list[str] = ["tensorboard"]


class Recipe(LoopRecipe):
    """docs/settings.md explains each setting."""

    model: str
    processor: str = "artemis_hf.models.SpeakerProcessor"
    config: dict[str, Any] = {}
    generation: dict[str, Any] = {}
    encoder: EncoderRecipe
    region_encoder: EncoderRecipe | None = None
    self_critical: SelfCriticalRecipe | None = None
    pairs: PairsRecipe | None = None
    lora: LoraRecipe | None = None
    text: TextRecipe = TextRecipe()
    max_captions: PositiveInt | None = None
    grounded: bool = True
    share_images: bool = False
    select_by: Literal["nll", "cider"] = "nll"

    @field_validator("model")
    @classmethod
    def _model_as_named_now(cls, path: str) -> str:
        return _current_name(path)

    def encoder_of(self, stream: Stream) -> EncoderRecipe:
        if (section := getattr(self, stream.encoder, None)) is None:
            raise InputError(f"The recipe has no `{stream.encoder}` section, which {self.model} needs. Add one.")
        return section


def load_recipe(
    speaker: str,
    recipe: str | Path,
    overrides: Mapping[str, Any],
    inherited: Mapping[str, Any] | None = None,
    begun: Mapping[str, Any] | None = None,
) -> Recipe:
    if speaker not in KINDS:
        raise InputError(f"Unknown speaker {speaker!r}. Choose one of: {', '.join(sorted(KINDS))}.")
    return read_recipe(Recipe, [_FOLDER, _FOLDER / speaker], recipe, overrides, inherited, begun)


def read_recipe(
    schema: type[_Schema],
    folders: Sequence[Path],
    recipe: str | Path,
    overrides: Mapping[str, Any],
    inherited: Mapping[str, Any] | None = None,
    begun: Mapping[str, Any] | None = None,
) -> _Schema:
    """Later over earlier: the default, what is `inherited`, a recipe in `folders` or a file, dotted `overrides`.

    A recipe that names its own `model` takes nothing from the default. The recipe that a resumed run has `begun` with
    stands in for the default, and gains nothing from the shipped recipes, which a later release may have extended.
    """
    named = {path.stem: path for folder in folders for path in folder.glob("*.yaml")}
    path = named.get(str(recipe), Path(recipe))
    if not path.is_file():
        raise InputError(f"There is no recipe {str(recipe)!r}. Give a YAML file or one of: {', '.join(sorted(named))}.")
    chosen = {} if path == named["default"] else _read(path)
    default = {} if "model" in chosen else _read(named["default"])
    settings = _merge(default | dict(inherited or {}), chosen)
    if begun and _current_name(begun.get("model")) == _current_name(overrides.get("model", settings.get("model"))):
        kept = {key: value for key, value in begun.items() if key not in _NOT_RESUMED}
        kept |= {key: value for key, value in settings.items() if key in _NOT_RESUMED}
        settings = _merge(kept, chosen, add=str(recipe) not in named)
    settings = nest(overrides, settings)
    try:
        return schema.model_validate(settings)
    except SettingError as error:
        raise InputError(_explain(error.errors()[0], schema, recipe)) from None


def nest(dotted: Mapping[str, Any], under: Mapping[str, Any]) -> dict[str, Any]:
    """Settings such as `{"config.dropout": 0.2}`, laid over nested ones."""
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        under = _merge(under, value)
    return dict(under)


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """`["config.dropout=0.2"]` as `{"config.dropout": 0.2}`."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment!r} is not KEY=VALUE. Write it like --set learning_rate=1e-3.")
        try:
            settings[key.strip()] = _numbers(yaml.safe_load(text))
        except yaml.YAMLError as error:
            raise InputError(f"Cannot read the value in --set {assignment!r}: {one_line(error)}") from None
    return settings


def import_class(path: str, *bases: type) -> Any:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the recipe's {path!r}: {one_line(error)} Check the name.") from error
    if not (isinstance(found, type) and issubclass(found, bases)):
        raise InputError(f"The recipe's {path!r} is not a {bases[0].__name__}. Name a subclass of it.")
    return found


def _current_name(model: Any) -> Any:
    """Records and recipes from version 0.1 have another name for the vlm's class."""
    return "artemis_hf.captioning.vlm.modeling.VlmModel" if model == "artemis_hf.vlm.VlmModel" else model


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {one_line(error)}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} is not a recipe. Write one setting a line, such as `epochs: 10`.")
    return _numbers(settings)


def _numbers(value: Any) -> Any:
    """PyYAML reads 1e-3 as text."""
    if isinstance(value, dict):
        return {key: _numbers(item) for key, item in value.items()}
    try:
        return number if isinstance(value, str) and isinstance(number := json.loads(value), float) else value
    except ValueError:
        return value


def _merge(under: Mapping[str, Any], over: Mapping[str, Any], add: bool = True) -> dict[str, Any]:
    merged = copy.deepcopy(dict(under))
    for key, value in over.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merge(merged[key], value, add)
        elif add or key in merged:
            merged[key] = value
    return merged


def _explain(problem: Mapping[str, Any], schema: type[LoopRecipe], recipe: str | Path) -> str:
    *sections, _ = place = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        schemas: dict[str, Any] = {"": schema, "text": TextRecipe, "lora": LoraRecipe}
        schemas |= {"self_critical": SelfCriticalRecipe, "pairs": PairsRecipe}
        section = schemas.get("".join(sections), EncoderRecipe)
        return f"Unknown setting {'.'.join(place)!r}. Choose from: {', '.join(section.model_fields)}."
    given = "missing" if problem["type"] == "missing" else repr(problem["input"])
    return f"The setting {'.'.join(place)!r} of the recipe {recipe} is {given}: {problem['msg']}."
