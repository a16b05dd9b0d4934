"""What a chat model is asked and how it sees images, behind the methods of our speakers' processors."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from pydantic import BaseModel, ConfigDict, PositiveInt
from transformers import BatchFeature

from artemis_hf.captioning.records import read_versioned
from artemis_hf.emotions import EMOTIONS, FEELINGS, EmotionSet

SETTINGS = "speaker.json"
_FORMAT_VERSION = 2  # 1 had no `describe`
_CUE = "\nIt evokes {emotion}:"
_DESCRIPTION = "{description}"
_DESCRIBE = "Describe this picture in one sentence.", "The picture shows"
_EVASIONS = ("artist", "painting", "picture", "image", "scene", "artwork", "composition")
_ANSWER = "ANSWER-GOES-HERE"
_LOOSE_END = re.compile(
    r"(\W+(a|an|the|and|or|but|of|in|on|at|to|with|by|for|from|as|that|which|is|are|its?|his|her))*\W*$"
)


class VlmConfig(BaseModel):
    """Saved as `speaker.json` beside a tuned model's adapter.

    `question` is the user's turn, and `opening` the start of the answer, which the model goes on with. In both,
    `{emotion}` stands for the emotion's name and `{feeling}` for the word that follows "I feel". An opening that starts
    with `{description}` has the model describe the picture first; that sentence is not part of the caption.

    A tuned speaker with `describe` is asked that first, and then explains each emotion from its own answer.
    """

    model_config = ConfigDict(extra="forbid")

    format_version: int = _FORMAT_VERSION
    describe: str | None = None
    description_tokens: PositiveInt = 48
    question: str = "What in this picture makes you feel {feeling}? Answer in one sentence."
    opening: str = "I feel {feeling} because"
    image_size: PositiveInt = 512
    emotions: list[str] | None = list(EMOTIONS)
    generation: dict[str, Any] = {"max_new_tokens": 48, "min_new_tokens": 4, "no_repeat_ngram_size": 3}
    trained: bool = False
    synthetic: bool = False

    def filled(self, template: str) -> list[str]:
        """The template for each emotion; once for a plain speaker."""
        words = [(name, FEELINGS.get(name, name)) for name in self.emotions or ()] or [("a feeling", "something")]
        return [template.replace("{emotion}", name).replace("{feeling}", feeling) for name, feeling in words]

    @classmethod
    def read(cls, source: str | Path) -> "VlmConfig | None":
        """The settings of a tuned speaker, if `source` is one."""
        return read_versioned(source, SETTINGS, cls.model_validate, _FORMAT_VERSION)


UNTRAINED = VlmConfig(
    question="Describe this picture, then say what in it makes you feel {feeling}.",
    opening="{description} It makes me feel {feeling} because the",
    generation={"max_new_tokens": 48, "min_new_tokens": 4, "no_repeat_ngram_size": 4},
)
"""Asked at once for its feeling, a small model often ignores the picture. So it describes the picture first, and
"because the" then makes it name something that is there."""


@dataclass(frozen=True)
class SquareImages:
    """Squashes images to one size, so that every image takes the same tokens and its features can be cached."""

    chat: Any
    size: int
    prompt: str

    def __call__(self, images: Sequence[Image.Image], return_tensors: str = "pt") -> BatchFeature:
        squares = (image.resize((self.size, self.size), Image.Resampling.LANCZOS) for image in images)
        each = (self.chat(text=[self.prompt], images=[[square]], return_tensors="pt") for square in squares)
        return BatchFeature({"pixel_values": torch.stack([inputs.pixel_values for inputs in each])})

    def to_json_string(self) -> str:
        return json.dumps(json.loads(self.chat.image_processor.to_json_string()) | {"square": self.size})


@dataclass(frozen=True)
class CaptionTokenizer:
    """A caption as the assistant's turn: one token that stands for the prompt, its own tokens, and the turn's end."""

    stock: Any
    space: str
    eos_token_id: int
    pad_token_id: int

    def __call__(self, captions: Sequence[str]) -> dict[str, list[list[int]]]:
        texts = [self.space + " ".join(caption.split()) for caption in captions]
        # A caption that reads "<image>" is text like any other.
        rows = self.stock(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
        return {"input_ids": [[self.pad_token_id, *row, self.eos_token_id] for row in rows]}


class VlmProcessor:
    """Attributes:
    prompts: The model's inputs for a blank image and each emotion's question, padded on the left.
    openings: For each emotion, the tokens with which its caption starts.
    describing: The inputs that ask for a description, if the opening has one.
    description_request: The tokens that ask `config.describe`.
    cues: For each emotion, the tokens between that description and the caption.
    """

    def __init__(self, chat: Any, config: VlmConfig, end_ids: Sequence[int]) -> None:
        if not getattr(chat, "chat_template", None):
            raise ValueError("It has no chat template, so it cannot be asked a question.")
        self.chat, self.config, self.emotions = chat, config, config.emotions
        _use_one_tile(chat, config.image_size)
        turns = [self._turns(question) for question in config.filled(config.question)]
        before, after = turns[0]
        end = next(
            (token for token in chat.tokenizer(after, add_special_tokens=False).input_ids if token in end_ids),
            chat.tokenizer.eos_token_id,
        )
        if chat.tokenizer.pad_token_id is None:
            chat.tokenizer.pad_token = chat.tokenizer.eos_token
        space = before[len(before.rstrip(" ")) :]
        self.tokenizer = CaptionTokenizer(chat.tokenizer, space, end, chat.tokenizer.pad_token_id)
        self.texts = [before.rstrip(" ") for before, _ in turns]
        self.image_processor = SquareImages(chat, config.image_size, self.texts[0])
        self.prompts = self._inputs(self.texts)
        self._openings = config.filled(config.opening.removeprefix(_DESCRIPTION).lstrip())
        self.openings = [self.tokenizer([text])["input_ids"][0][1:-1] if text else [] for text in self._openings]
        self.cues = chat.tokenizer(config.filled(_CUE), add_special_tokens=False).input_ids
        self.description_request: list[int] = []
        if config.describe:
            self.description_request = self._inputs([self._turns(config.describe)[0].rstrip(" ")]).input_ids[0].tolist()
        self.describing = None
        if config.opening.startswith(_DESCRIPTION):
            self.describing = self._inputs([self._turns(_DESCRIBE[0])[0] + _DESCRIBE[1]])

    def starts(self, emotions: Sequence[int], descriptions: Sequence[str] | None) -> BatchFeature:
        """Each emotion's question with the start of its answer, as `prompts` has them."""
        answers = [self._openings[emotion] for emotion in emotions]
        if descriptions is not None:  # a description that spells "<image>" must not become one
            answers = [
                f"{_DESCRIBE[1]} {re.sub('[<>]', '', first)} {then}"
                for first, then in zip(descriptions, answers, strict=True)
            ]
        texts = (
            self.texts[emotion] + self.tokenizer.space + answer
            for emotion, answer in zip(emotions, answers, strict=True)
        )
        return self._inputs([text.rstrip(" ") for text in texts])

    def pixels(self, image: Image.Image) -> dict[str, torch.Tensor]:
        return dict(self.image_processor([image]))

    def emotion_ids(self, names: Sequence[str | None]) -> torch.Tensor | None:
        return torch.tensor(list(map(EmotionSet.of(self.emotions).index, names))) if self.emotions else None

    def batch_decode(self, ids: torch.Tensor, skip_special_tokens: bool = True) -> list[str]:
        stops = torch.isin(ids[:, 1:].cpu(), torch.tensor(self.stop_ids)).any(1).tolist()
        texts = self.chat.tokenizer.batch_decode(ids[:, 1:], skip_special_tokens=skip_special_tokens)
        texts = [" ".join(text.split()) for text in texts]
        return [text if stopped else finish_sentence(text) for text, stopped in zip(texts, stops, strict=True)]

    @cached_property
    def stop_ids(self) -> list[int]:
        """An untrained model would go on for paragraphs, so it is stopped at the end of its first sentence."""
        vocabulary = {} if self.config.trained else self.chat.tokenizer.get_vocab()
        marks = (token for piece, token in vocabulary.items() if re.fullmatch(r"""\W?["')]*[.!?]["')]*Ċ*""", piece))
        return [self.tokenizer.eos_token_id, *marks]

    @property
    def evasive_ids(self) -> list[int]:
        """After "because the", these words lead an untrained model to a sentence that would fit any picture."""
        spelled = self.chat.tokenizer([f" {word}" for word in _EVASIONS], add_special_tokens=False).input_ids
        return [] if self.config.trained else [ids[0] for ids in spelled if len(ids) == 1]

    def save_pretrained(self, folder: Path) -> None:
        self.chat.save_pretrained(folder)

    def _turns(self, question: str) -> tuple[str, str]:
        """The conversation before and after the assistant's words."""
        conversation = [
            {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]},
            {"role": "assistant", "content": [{"type": "text", "text": _ANSWER}]},
        ]
        before, _, after = self.chat.apply_chat_template(conversation, tokenize=False).partition(_ANSWER)
        return before, after

    def _inputs(self, texts: list[str]) -> BatchFeature:
        blank = Image.new("RGB", (self.config.image_size,) * 2, "white")
        start = self.chat.tokenizer.bos_token
        return self.chat(
            text=texts,
            images=[[blank]] * len(texts),
            add_special_tokens=not (start and texts[0].startswith(start)),
            padding=True,
            padding_side="left",
            return_tensors="pt",
        )


def finish_sentence(text: str) -> str:
    """A text that ran out of tokens, cut back to its last whole sentence or clause."""
    if whole := re.match(r".*[.!?](?=\s|$)", text):
        return whole[0]
    clauses = re.match(r".*(?=[,;:] )", text)
    kept = clauses[0] if clauses and 3 * len(clauses[0]) > len(text) else text
    return _LOOSE_END.sub("", kept) + "."


def _use_one_tile(chat: Any, size: int) -> None:
    """SmolVLM and Idefics3 cut an image into as many as 17 tiles of a fixed size, each as costly as the whole."""
    images = chat.image_processor
    if hasattr(images, "do_image_splitting") and (tile := getattr(images, "max_image_size", None)):
        tokens, rest = divmod(chat.image_seq_len * size**2, tile["longest_edge"] ** 2)
        if rest or round(tokens**0.5) ** 2 != tokens:
            step = round(tile["longest_edge"] / chat.image_seq_len**0.5)
            raise ValueError(f"Its image size must be a multiple of {step}, not {size}.")
        chat.image_seq_len, images.do_image_splitting = tokens, False
        images.size = type(images.size)(longest_edge=size)
        images.max_image_size = {"longest_edge": size}
