"""The speakers and the image classifier as transformers models. Importing this registers them with the Auto classes.

The other files here are saved with checkpoints, so they import only each other and third-party libraries.
"""

from torch import nn
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageClassification,
    AutoModelForImageTextToText,
    AutoProcessor,
)

from .configuration_speaker import LmConfig, M2Config, NearestNeighbourConfig, PatchM2Config, SatConfig, SpeakerConfig
from .modeling_classifier import ImageEmotionConfig, ImageEmotionModel
from .modeling_lm import LmModel
from .modeling_m2 import M2Model, PatchM2Model
from .modeling_neighbour import NearestNeighbourModel
from .modeling_precision import EncoderCopy
from .modeling_sat import SatModel
from .modeling_speaker import Decoded, SpeakerModel, SpeakerOutput, TrainingCaptions
from .processing_speaker import PatchM2Processor, SpeakerProcessor

__all__ = [
    "Decoded",
    "ImageEmotionConfig",
    "ImageEmotionModel",
    "LmConfig",
    "LmModel",
    "M2Config",
    "M2Model",
    "NearestNeighbourConfig",
    "NearestNeighbourModel",
    "PatchM2Config",
    "PatchM2Model",
    "PatchM2Processor",
    "SatConfig",
    "SatModel",
    "SpeakerConfig",
    "SpeakerModel",
    "SpeakerOutput",
    "SpeakerProcessor",
    "TrainingCaptions",
    "register_speaker",
]


def register_speaker(model: type[SpeakerModel], processor: type[SpeakerProcessor] = SpeakerProcessor) -> None:
    """Make a speaker known to the Auto classes and the pipeline, and have its code saved with its weights.

    Args:
        model: The speaker's class. The annotation of its `config` names its configuration's class.
        processor: The class of its processor.
    """
    config = model.config_class
    assert config is not None
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, model, exist_ok=True)
    AutoModelForImageTextToText.register(config, model, exist_ok=True)
    AutoProcessor.register(config, processor, exist_ok=True)
    config.register_for_auto_class()
    model.register_for_auto_class("AutoModel")
    processor.register_for_auto_class()


def _convert_to_int8(encoder: nn.Module) -> None:
    from artemis_hf.features.encoders import convert_to_int8  # which imports this folder

    convert_to_int8(encoder)


EncoderCopy.convert_to_int8 = _convert_to_int8

register_speaker(SatModel)
register_speaker(M2Model)
register_speaker(PatchM2Model, PatchM2Processor)
register_speaker(NearestNeighbourModel)
register_speaker(LmModel)

AutoConfig.register(ImageEmotionConfig.model_type, ImageEmotionConfig, exist_ok=True)
AutoModel.register(ImageEmotionConfig, ImageEmotionModel, exist_ok=True)
AutoModelForImageClassification.register(ImageEmotionConfig, ImageEmotionModel, exist_ok=True)
ImageEmotionConfig.register_for_auto_class()
ImageEmotionModel.register_for_auto_class("AutoModel")
