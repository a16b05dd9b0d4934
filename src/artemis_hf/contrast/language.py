"""What captions are made of: parts of speech (the paper's Table 1) and fine-grained emotions (its Figure 5)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.stats import entropy
from tqdm.auto import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from artemis_hf.errors import InputError
from artemis_hf.features.devices import process_state
from artemis_hf.pretrained import load_whole, loading
from artemis_hf.training.batching import sorted_batches

PARTS = {
    "nouns": ("NOUN", "PROPN"),
    "pronouns": ("PRON",),
    "adjectives": ("ADJ",),
    "adpositions": ("ADP",),
    "verbs": ("VERB", "AUX"),
}
_BATCH, _MAX_TOKENS = 64, 128


class Tagger:
    def __init__(self, name: str) -> None:
        try:
            import spacy

            self.pipeline = spacy.load(name, exclude=["parser", "ner", "lemmatizer"])
        except ImportError as error:
            raise InputError("They need spaCy: pip install 'artemis-hf[analysis]'.") from error
        except OSError as error:
            raise InputError(f"They need spaCy's model {name}: python -m spacy download {name}") from error

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """For each text, its words and then each of `PARTS`. Punctuation is no word."""
        documents = self.pipeline.pipe(texts, batch_size=256)
        counts = []
        for document in tqdm(documents, total=len(texts), desc="Parts of speech", disable=None, leave=False):
            words = [token for token in document if not (token.is_punct or token.is_space)]
            # The paper's tag set has "something" and its like as nouns, where spaCy's has pronouns.
            tags = ["NOUN" if token.tag_ == "NN" else token.pos_ for token in words]
            counts.append([len(tags), *(sum(map(tags.count, kinds)) for kinds in PARTS.values())])
        return np.array(counts)

    def summary(self, counts: np.ndarray) -> dict[str, float]:
        return dict(zip(("words", *PARTS), counts.mean(0).tolist(), strict=True))


class FineEmotions:
    """Any text classifier. Like the authors, it takes the softmax even of one that was trained with sigmoids."""

    def __init__(self, name: str) -> None:
        fix = "Give a folder made by `artemis-hf train-classifier goemotions`, or a Hub id while online."
        with loading("text classifier", name, fix):
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model = load_whole(AutoModelForSequenceClassification, name, dtype=torch.float32)
        self.model = model.to(process_state().device)
        self.labels = [model.config.id2label[index] for index in range(model.config.num_labels)]

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        result = np.empty((len(texts), len(self.labels)), np.float32)
        limit = min(_MAX_TOKENS, self.tokenizer.model_max_length)
        batches = sorted_batches(np.array([len(text) for text in texts]), _BATCH)
        for rows in tqdm(batches, desc="GoEmotions", disable=None, leave=False):
            inputs = self.tokenizer(
                [texts[row] for row in rows], padding=True, truncation=True, max_length=limit, return_tensors="pt"
            )
            result[rows] = self.model(**inputs.to(self.model.device)).logits.softmax(-1).cpu().numpy()
        return result

    def summary(self, probabilities: np.ndarray) -> dict[str, Any]:
        return fine_emotion_statistics(probabilities, self.labels)


def fine_emotion_statistics(probabilities: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    """The mean probabilities, their entropy over its maximum, and Pearson's r across captions (`None` if undefined)."""
    values = probabilities.astype(float)
    histogram, varies = values.mean(0), np.ptp(values, axis=0) > 0
    standard = (values - histogram) / np.where(varies, values.std(0), np.nan)
    correlation = standard.T @ standard / len(values)
    apart = np.abs(correlation[np.triu_indices(len(labels), 1)])
    return {
        "histogram": dict(zip(labels, histogram.tolist(), strict=True)),
        "entropy": float(entropy(histogram, base=len(labels))),
        "correlation": [
            [None if np.isnan(value) else round(value, 4) for value in row] for row in correlation.tolist()
        ],
        "mean_absolute_correlation": float(np.nanmean(apart)) if np.isfinite(apart).any() else None,
    }
