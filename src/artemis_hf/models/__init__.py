"""The speakers as transformers models. Importing this registers them with the Auto classes.

The files of this folder are saved with every checkpoint, so they import only each other and third-party libraries.
"""

from transformers import AutoConfig, AutoModel, AutoModelForImageTextToText, AutoProcessor

from .configuration_sat import SatConfig
from .configuration_speaker import SpeakerConfig
from .modeling_sat import SatModel
from .modeling_speaker import Decoded, SpeakerModel
from .processing_speaker import SpeakerProcessor

__all__ = ["Decoded", "SatConfig", "SatModel", "SpeakerConfig", "SpeakerModel", "SpeakerProcessor", "register_speaker"]


def register_speaker(model: type[SpeakerModel], processor: type[SpeakerProcessor] = SpeakerProcessor) -> None:
    """Make a speaker known to the Auto classes and the pipeline, and have its code saved with its weights."""
    config = model.config_class
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, model, exist_ok=True)
    AutoModelForImageTextToText.register(config, model, exist_ok=True)
    AutoProcessor.register(config, processor, exist_ok=True)
    config.register_for_auto_class()
    model.register_for_auto_class("AutoModel")
    processor.register_for_auto_class()


register_speaker(SatModel)
