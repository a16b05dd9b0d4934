"""An image classifier with no training: SigLIP's vectors of sentences about each emotion are its linear layer."""

from typing import Any

import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from artemis_hf.classification.tasks import label_settings
from artemis_hf.emotions import EMOTIONS
from artemis_hf.features.encoders import load_encoder
from artemis_hf.models import ImageEmotionConfig, ImageEmotionModel

_PROMPTS = {name: [f"a painting that evokes {name}"] for name in EMOTIONS}
_TOKENS = 64  # SigLIP was trained on lower-case text padded to this length


@torch.no_grad()
def zero_shot_classifier(name: str) -> tuple[ImageEmotionModel, Any]:
    """The model and its image processor."""
    encoder = load_encoder(name)
    both, tokenizer = AutoModel.from_pretrained(name, dtype=torch.float32), AutoTokenizer.from_pretrained(name)
    length = min(_TOKENS, both.config.text_config.max_position_embeddings)
    vectors = []
    for emotion in EMOTIONS:
        ids = tokenizer(
            _PROMPTS[emotion], padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        vectors.append(normalize(both.text_model(ids.input_ids).pooler_output).mean(0))
    model = ImageEmotionModel(ImageEmotionConfig(encoder=encoder.description, **label_settings(EMOTIONS)))
    model.encoder.load_state_dict(encoder.module.state_dict())
    model.classifier.weight.copy_(normalize(torch.stack(vectors)) * both.logit_scale.exp())
    model.classifier.bias.zero_()
    return model, encoder.image_processor
