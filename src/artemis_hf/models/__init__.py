"""The speakers and the image classifier as transformers models. Importing this registers them with the Auto classes.

The files of this folder are saved with every checkpoint, so they import only each other and third-party libraries.
"""

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForImageClassification,
    AutoModelForImageTextToText,
    AutoProcessor,
)

from .configuration_classifier import ImageEmotionConfig
from .configuration_lm import LmConfig
from .configuration_m2 import M2Config, PatchM2Config
from .configuration_neighbour import NearestNeighbourConfig
from .configuration_sat import SatConfig
from .configuration_speaker import SpeakerConfig
from .modeling_classifier import ImageEmotionModel
from .modeling_lm import LmModel
from .modeling_m2 import M2Model, PatchM2Model
from .modeling_neighbour import NearestNeighbourModel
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
