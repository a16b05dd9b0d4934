"""An image classifier with no training: SigLIP's vectors of sentences about each emotion are its linear layer."""

from typing import Any

import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from artemis_hf.classification.tasks import label_settings
from artemis_hf.emotions import EMOTIONS, POSITIVE
from artemis_hf.features.encoders import load_encoder
from artemis_hf.models import ImageEmotionConfig, ImageEmotionModel
from artemis_hf.pretrained import load_whole

# The wording and the head start were chosen on training paintings: see docs/results.md.
_ADJECTIVES = {
    "amusement": ("funny", "playful", "whimsical"),
    "awe": ("majestic", "magnificent", "awe-inspiring"),
    "contentment": ("peaceful", "calm", "pleasant"),
    "excitement": ("exciting", "lively", "energetic"),
    "anger": ("angry", "violent", "furious"),
    "disgust": ("disgusting", "ugly", "grotesque"),
    "fear": ("scary", "eerie", "frightening"),
    "sadness": ("sad", "gloomy", "lonely"),
    "something else": ("confusing", "abstract", "plain"),
}
_POSITIVE_HEAD_START = 0.4  # without it, a third of positive paintings are called negative
_TOKENS = 64  # SigLIP was trained on lower-case text padded to this length


@torch.no_grad()
def zero_shot_classifier(name: str) -> tuple[ImageEmotionModel, Any]:
    """The model and its image processor."""
    encoder = load_encoder(name)
    both = load_whole(AutoModel, name, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    length = min(_TOKENS, both.config.text_config.max_position_embeddings)
    vectors = []
    for emotion in EMOTIONS:
        prompts = [f"a painting that evokes {emotion}", *(f"a {word} painting" for word in _ADJECTIVES[emotion])]
        ids = tokenizer(prompts, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        each = normalize(both.text_model(ids.input_ids).pooler_output)
        vectors.append(each[0] + each[1:].mean(0))
    model = ImageEmotionModel(ImageEmotionConfig(encoder=encoder.description, **label_settings(EMOTIONS)))
    model.encoder.load_state_dict(encoder.module.state_dict())
    model.classifier.weight.copy_(normalize(torch.stack(vectors)) * both.logit_scale.exp())
    model.classifier.bias.copy_(torch.tensor([_POSITIVE_HEAD_START * (emotion in POSITIVE) for emotion in EMOTIONS]))
    return model, encoder.image_processor
