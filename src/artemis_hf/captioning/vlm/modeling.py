"""A chat model from the Hub that meets the speaker contract, untrained or with the adapter that tuning left."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText, AutoProcessor, GenerationConfig

from artemis_hf.captioning.records import resolve_source
from artemis_hf.captioning.vlm.emotion_head import HEAD_FILE, EmotionHead
from artemis_hf.captioning.vlm.encoder import VisionEncoder
from artemis_hf.captioning.vlm.processing import SETTINGS, VlmConfig, VlmProcessor
from artemis_hf.captioning.vlm.tree import Continuations, TokenTrees
from artemis_hf.captioning.vlm.vocabulary import NoRepeatedWords, offensive_tokens
from artemis_hf.models.modeling_speaker import IGNORED_LABEL, SpeakerOutput, TrainingCaptions
from artemis_hf.pretrained import load_whole, locate, model_file, quiet_loading
from artemis_hf.storage import write_json

_HEAD_ROWS = 512  # the logits of a whole batch can take gigabytes
_DESCRIPTION_WEIGHT = 0.5  # for each token that is three times a caption's: a wrong description spoils nine captions
_DIRECT_WEIGHT = 0.15


class VlmModel(nn.Module):
    """A pretrained vision-language model, tuned with low-rank adapters (LoRA) on its language layers."""

    streams: ClassVar[tuple[str, ...]] = ("",)
    has_attention: ClassVar[bool] = False

    def __init__(self, chat: Any, processor: VlmProcessor, name: str) -> None:
        """`chat` is a transformers model from images and text to text, and `name` is its Hub id or folder."""
        super().__init__()
        self.chat, self.processor, self.config, self.name = chat, processor, processor.config, name
        prompts = processor.prompts
        self.text_names = [key for key, value in prompts.items() if value.shape == prompts.input_ids.shape]
        example = {key: value.chunk(len(processor.texts))[0] for key, value in prompts.items()}
        self.encoder = VisionEncoder(chat, name, {key: example[key] for key in example if key not in self.text_names})
        self.prompts = [
            ids[mask.bool()].tolist() for ids, mask in zip(prompts.input_ids, prompts.attention_mask, strict=True)
        ]
        self.generation_config = GenerationConfig(
            **{"do_sample": False, "begin_suppress_tokens": processor.evasive_ids or None} | self.config.generation,
            eos_token_id=processor.stop_ids,
            pad_token_id=processor.tokenizer.pad_token_id,
        )
        self.adapted: Any = None
        """The peft model around `chat`, while it is being tuned."""
        self.emotion_head: EmotionHead | None = None

    @property
    def device(self) -> torch.device:
        """The device that the chat model is on."""
        return self.chat.device

    @property
    def dtype(self) -> torch.dtype:
        """The type of the chat model's weights."""
        return self.chat.dtype

    def forward(
        self,
        input_ids: Tensor,
        features: Tensor,
        labels: Tensor,
        emotion_ids: Tensor | None = None,
        image_rows: Tensor | None = None,
        loss_only: bool = True,
        label_smoothing: float = 0.0,
        description_ids: Tensor | None = None,
    ) -> SpeakerOutput:
        """The losses of captions, as `SpeakerModel` gives them, with no logits.

        `image_rows` has the row in `features` of each caption's image, and `emotion_ids` then has one a caption.
        With `description_ids`, the captions follow their image's description. In training, the `penalty` is the loss
        of the descriptions, and of one caption of each image without its description, as stock transformers asks.
        """
        if image_rows is None:
            image_rows = torch.arange(len(features)).repeat_interleave(len(input_ids) // len(features))
            emotion_ids = None if emotion_ids is None else emotion_ids[image_rows]
        emotions = emotion_ids.tolist() if emotion_ids is not None and self.config.emotions else [0] * len(labels)
        asked = list(zip(image_rows.tolist(), emotions, _token_lists(labels), strict=True))
        direct = [(image, self.prompts[emotion], caption) for image, emotion, caption in asked]
        groups, weights = [direct], []
        if description_ids is not None:
            request, cues = self.processor.description_request, self.processor.cues
            shown = _token_lists(description_ids)
            groups = [[(image, request + shown[image] + cues[emotion], caption) for image, emotion, caption in asked]]
            if self.training:
                drawn = {direct[row][0]: direct[row] for row in torch.randperm(len(direct)).tolist()}
                groups += [[(image, request, text) for image, text in enumerate(shown)], list(drawn.values())]
                weights = [_DESCRIPTION_WEIGHT, _DIRECT_WEIGHT]
        losses, *others = self._losses(features, groups, label_smoothing)
        return SpeakerOutput(
            loss=losses.mean(),
            token_loss=losses.mean(),
            penalty=sum((w * part.mean() for w, part in zip(weights, others, strict=True)), losses.new_zeros(())),
            caption_losses=torch.stack([part.sum() for part in losses.split([len(text) for *_, text in asked])]),
        )

    @torch.no_grad()
    def generate(self, features: Tensor, emotion_ids: Tensor | None = None, **options: Any) -> Tensor:
        """Token ids, `[captions, steps]`, padded on the right. `options` are those of the stock `generate`."""
        rows = torch.zeros(len(features), dtype=torch.long) if emotion_ids is None else emotion_ids.cpu()
        settings = copy.deepcopy(self.generation_config)
        others = settings.update(**options)
        if self.config.describe:
            return self._explain_descriptions(features, rows.tolist(), settings, others)
        descriptions = None if self.processor.describing is None else self._describe(features)
        inputs = self._inputs(self.processor.starts(rows.tolist(), descriptions), torch.arange(len(rows)), features)
        written = self.chat.generate(**inputs, generation_config=settings, **others)[:, inputs["input_ids"].shape[1] :]
        pad = self.processor.tokenizer.pad_token_id
        starts = (self.processor.openings[row] for row in rows.repeat_interleave(len(written) // len(rows)))
        captions = [torch.cat([ids.new_tensor([pad, *start]), ids]) for start, ids in zip(starts, written, strict=True)]
        return nn.utils.rnn.pad_sequence(captions, batch_first=True, padding_value=pad)

    @torch.no_grad()
    def describe(self, features: Tensor) -> list[str]:
        """The description that each image's captions follow, for a speaker that describes first."""
        descriptions = self._write_descriptions(TokenTrees(self.chat, features, growing=True))
        return [text.strip() for text in self.processor.chat.batch_decode(descriptions, skip_special_tokens=True)]

    def init_from_data(self, features: dict[str, Tensor], captions: TrainingCaptions) -> None:
        """A pretrained model has nothing to count."""

    def store_training_set(self, features: Iterable[Tensor], captions: TrainingCaptions) -> None:
        """This speaker keeps nothing of the training set."""

    def pretrained_models(self) -> list[str]:
        """List the name of the chat model, so that a judge that is the same model can be set aside."""
        return [self.name]

    def why_no_likelihoods(self) -> str | None:
        """Say why this chat model cannot be tuned, or return `None` if it can."""
        if self._packs:
            return None
        return f"{self.name} cannot be tuned: its captions cannot share an image's tokens."

    def save_pretrained(self, folder: Path) -> None:
        """The adapter in half precision, and the settings, without the chat model. It works only during tuning."""
        halves = {name: weight.half() for name, weight in self.adapted.state_dict().items() if "lora_" in name}
        self.adapted.save_pretrained(folder, state_dict=halves, save_embedding_layers=False)
        write_json(folder / SETTINGS, self.config.model_dump())
        if self.emotion_head is not None:
            self.emotion_head.save(folder)

    def _losses(
        self, features: Tensor, groups: Sequence[Sequence[tuple[int, list[int], list[int]]]], label_smoothing: float
    ) -> tuple[Tensor, ...]:
        """For each group of (image, prompt, answer), the loss of every token of its answers."""
        trees, images, places, targets = TokenTrees(self.chat, features), [], [], []
        for image, prompt, answer in (text for group in groups for text in group):
            images += [image] * len(answer)
            places += trees.add(image, prompt + answer[:-1])[-len(answer) :]
            targets += answer
        states, head = trees.read()[images, places], self.chat.get_output_embeddings()
        parts = zip(states.split(_HEAD_ROWS), torch.tensor(targets, device=self.device).split(_HEAD_ROWS), strict=True)
        loss = nn.CrossEntropyLoss(reduction="none", label_smoothing=label_smoothing)
        losses = torch.cat([loss(head(part).float(), wanted) for part, wanted in parts])
        return losses.split([sum(len(answer) for *_, answer in group) for group in groups])

    def _explain_descriptions(
        self, features: Tensor, emotions: list[int], settings: GenerationConfig, options: dict[str, Any]
    ) -> Tensor:
        """An image that is asked about several emotions is read and described once."""
        pictures, rows = features.unique_consecutive(dim=0, return_inverse=True)
        trees = TokenTrees(self.chat, pictures, growing=True)
        described = [self.processor.description_request + text for text in self._write_descriptions(trees)]
        cues = zip(rows.tolist(), (self.processor.cues[emotion] for emotion in emotions), strict=True)
        tokenizer = self.processor.chat.tokenizer
        settings.bad_words_ids = offensive_tokens(tokenizer) + (settings.bad_words_ids or [])
        options["logits_processor"] = [NoRepeatedWords(tokenizer), *options.get("logits_processor", ())]
        return Continuations(trees, [(row, described[row] + cue) for row, cue in cues]).write(settings, **options)

    def _write_descriptions(self, trees: TokenTrees) -> list[list[int]]:
        end, pad = self.processor.tokenizer.eos_token_id, self.processor.tokenizer.pad_token_id
        settings = GenerationConfig(
            max_new_tokens=self.config.description_tokens,
            num_beams=self.generation_config.num_beams,
            no_repeat_ngram_size=4,
            bad_words_ids=offensive_tokens(self.processor.chat.tokenizer),
            eos_token_id=[end],
            pad_token_id=pad,
        )
        requests = [(picture, self.processor.description_request) for picture in range(len(trees.features))]
        written = Continuations(trees, requests).write(settings).tolist()
        return [[*(token for token in text if token not in (end, pad)), end] for text in written]

    @cached_property
    @torch.no_grad()
    def _packs(self) -> bool:
        """Whether `forward` agrees with the model's own. It does not where image tokens have positions in two
        dimensions, or see each other."""
        if not self.encoder.separable:
            return False
        pixels = self.encoder.example["pixel_values"][None]
        noise = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(0))
        features = self.encoder(noise.to(self.device, self.dtype))
        (caption,) = self.processor.tokenizer(["The dark sky above the little boat makes me feel small."])["input_ids"]
        ids = torch.tensor([caption] * 2, device=self.device)
        inputs = self._inputs(self.processor.prompts, torch.tensor([0]), features)
        for name in self.text_names:
            added = ids[:1, 1:] if name == "input_ids" else inputs[name][:, -1:].expand(1, len(caption) - 1)
            inputs[name] = torch.cat([inputs[name], added], 1)
        logits = self.chat(**inputs).logits[0, -len(caption) : -1]
        expected = nn.functional.cross_entropy(logits.float(), ids[0, 1:], reduction="sum")
        try:
            found = self.forward(ids, features, ids).caption_losses
        except (RuntimeError, ValueError, TypeError, AttributeError):
            return False
        return found is not None and bool(
            torch.allclose(found, expected, rtol=1e-4 if self.dtype == torch.float32 else 0.02)
        )

    def _describe(self, features: Tensor) -> list[str]:
        """One sentence for each image. An image that is asked about several emotions is described once."""
        images, rows = features.unique_consecutive(dim=0, return_inverse=True)
        inputs = self._inputs(self.processor.describing, torch.zeros(len(images), dtype=torch.long), images)
        written = self.chat.generate(**inputs, generation_config=self.generation_config)
        sentences = self.processor.batch_decode(written[:, inputs["input_ids"].shape[1] - 1 :])
        return [sentences[row] for row in rows.tolist()]

    def _inputs(self, prompts: Any, rows: Tensor, features: Tensor) -> dict[str, Any]:
        start = int(prompts.attention_mask[rows].argmax(1).min())
        text = {name: prompts[name][rows, start:].to(self.device) for name in self.text_names}
        return text | self.encoder.model_inputs(features.to(self.device, self.dtype))


def _token_lists(labels: Tensor) -> list[list[int]]:
    return [[token for token in row if token != IGNORED_LABEL] for row in labels[:, 1:].tolist()]


def load_chat_model(
    name: str | Path, config: VlmConfig, dtype: torch.dtype, trust_remote_code: bool = False
) -> tuple[VlmModel, VlmProcessor]:
    with quiet_loading():
        chat = load_whole(AutoModelForImageTextToText, locate(name), trust_remote_code, dtype=dtype)
        stock = AutoProcessor.from_pretrained(locate(name), trust_remote_code=trust_remote_code)
    chat.name_or_path = str(name)  # an adapter finds its base model by this
    if chat.config.is_encoder_decoder:
        raise ValueError("It is an encoder-decoder, not a chat model.")
    ends = chat.generation_config.eos_token_id
    processor = VlmProcessor(stock, config, ends if isinstance(ends, list) else [ends])
    return VlmModel(chat.eval().requires_grad_(False), processor, str(name)).eval(), processor


def load_tuned(
    source: str | Path, config: VlmConfig, dtype: torch.dtype, trust_remote_code: bool = False, trainable: bool = False
) -> tuple[VlmModel, VlmProcessor]:
    from peft import PeftConfig, PeftModel

    source = resolve_source(source)
    base: Any = PeftConfig.from_pretrained(locate(source)).base_model_name_or_path
    model, processor = load_chat_model(base, config, dtype, trust_remote_code)
    model.adapted = PeftModel.from_pretrained(model.chat, locate(source), is_trainable=trainable, torch_device="cpu")
    if head := model_file(source, HEAD_FILE):
        model.emotion_head = EmotionHead.load(head)
    if not trainable:
        model.adapted.merge_and_unload()
        model.adapted = None
    return model.eval(), processor
