"""Self-critical training (Rennie et al., 2017): reward the speaker's own captions by their CIDEr and emotion."""

from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from artemis_hf.metrics import DocumentFrequencies, ngram_statistics
from artemis_hf.models.modeling_speaker import IGNORED_LABEL
from artemis_hf.models.tokenization_words import SPECIAL_TOKENS, split_words
from artemis_hf.training.batching import Piece
from artemis_hf.training.examples import Captions
from artemis_hf.training.recipe import SelfCriticalRecipe

_END = SPECIAL_TOKENS["eos_token"]


class CiderReward:
    """CIDEr-D against all of a painting's training captions, with the frequencies of the whole training set.

    The end token counts as a word. Without it, speakers learn to stop on "of the", which matches many references.
    """

    def __init__(self, captions: Captions) -> None:
        self._references: dict[str, list[str]] = {}
        for painting, text in zip(captions.paintings, captions.texts, strict=True):
            self._references.setdefault(painting, []).append(" ".join([*split_words(text), _END]))
        self._frequencies = DocumentFrequencies.from_references(list(self._references.values()), tokenizer="whitespace")

    def __call__(self, paintings: list[str], captions: list[list[str]]) -> np.ndarray:
        statistics = ngram_statistics(
            [" ".join(words) for words in captions],
            [self._references[painting] for painting in paintings],
            ["cider"],
            tokenizer="whitespace",
            document_frequencies=self._frequencies,
        )
        return statistics.item_scores()["cider"]


class EmotionReward:
    """The probability of the emotion that was asked for, by naive Bayes on the training captions' words.

    CIDEr against all of a painting's captions pays for its commonest emotion, whichever was asked for.
    """

    def __init__(self, captions: Captions) -> None:
        self._words = CountVectorizer(analyzer=set)  # saying a word again earns nothing
        counts = self._words.fit_transform(map(split_words, captions.texts))
        self._listener = MultinomialNB(alpha=0.3, fit_prior=False).fit(counts, captions.emotions)

    def __call__(self, emotions: list[int], captions: list[list[str]]) -> np.ndarray:
        chances = self._listener.predict_proba(self._words.transform(captions))
        return chances[np.arange(len(captions)), np.searchsorted(self._listener.classes_, emotions)]


class SelfCritical:
    """The objective. An epoch visits `prompts`: each painting once with each of its emotions."""

    def __init__(self, captions: Captions, model: Any, tokenizer: Any, recipe: SelfCriticalRecipe) -> None:
        emotions = captions.emotions if model.config.emotions else [0] * len(captions)
        first = {prompt: row for row, prompt in enumerate(zip(captions.paintings, emotions, strict=True))}
        self.prompts = captions.keep(np.isin(np.arange(len(captions)), list(first.values())))
        self._cider = CiderReward(captions)
        self._emotion = EmotionReward(captions) if recipe.emotion_reward and model.config.emotions else None
        self._model, self._tokenizer, self._recipe = model, tokenizer, recipe

    def __call__(self, wrapped: Any, piece: Piece) -> torch.Tensor:
        inputs = {name: value for name, value in piece.inputs.items() if name not in ("input_ids", "labels")}
        candidates = self._candidates(inputs)
        targets = candidates[:, 1:]
        ends = targets == self._tokenizer.eos_token_id
        written = (ends.cumsum(1) - ends.long() == 0) & (targets != self._tokenizer.pad_token_id)  # with the first end

        lengths = written.sum(1)
        words = [
            self._tokenizer.convert_ids_to_tokens(row[:n])
            for row, n in zip(targets.tolist(), lengths.tolist(), strict=True)
        ]
        asked = piece.rows.repeat(self._recipe.candidates)
        rewards = self._cider([self.prompts.paintings[row] for row in asked], words)
        if self._emotion is not None:
            rewards = rewards + self._recipe.emotion_reward * self._emotion(
                [self.prompts.emotions[row] for row in asked], words
            )
        rewards = rewards.reshape(len(piece.rows), -1)
        advantages = torch.tensor((rewards - rewards.mean(1, keepdims=True)).ravel(), dtype=torch.float32)

        labels = candidates.masked_fill(~torch.nn.functional.pad(written, (1, 0)), IGNORED_LABEL)
        losses = wrapped(input_ids=candidates, labels=labels, loss_only=True, **inputs).caption_losses
        return (losses / lengths * advantages.to(losses.device)).mean() * piece.row_share

    def _candidates(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        recipe = self._recipe
        search = {"do_sample": True, "num_beams": 1, "top_k": 0, "length_penalty": 1.0}
        search = search if recipe.sample else {"do_sample": False, "num_beams": recipe.candidates}
        self._model.eval()
        counts = {"num_return_sequences": recipe.candidates, "max_new_tokens": recipe.max_words}
        ids = self._model.generate(**inputs, **search, **counts, guided=False, return_dict_in_generate=False)
        torch.clear_autocast_cache()  # its copies of the weights were made without gradients
        self._model.train()
        return ids
