"""What transformers' own tools need of a model that is built on pretrained image encoders."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import torch
import yaml
from huggingface_hub import HfApi, ModelCard
from huggingface_hub.errors import EntryNotFoundError
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import cached_file

_CARD = "README.md"
_DOWNLOAD_OPTIONS = ("cache_dir", "local_files_only", "revision", "subfolder", "token")
_UPLOAD_OPTIONS = ("commit_message", "create_pr", "max_shard_size", "private", "token")
_BLANK_CARD = ("This model card has been automatically generated", "**Developed by:** [More Information Needed]")
_UNKNOWN_CARD = "---\nlibrary_name: transformers\ntags: [artemis-hf]\n---\n\n# A model made with artemis-hf\n"
_UNKNOWN_TERMS = (
    "## Terms\n\nThe weights carry the terms of the training data and of the pretrained models in them. If that data "
    "is ArtEmis, they are for non-commercial research only: see https://www.artemisdataset-v2.org."
)
_TRAINING = "## Training\n\nThis copy may have been tuned since it was trained, so its scores and recipe are left out."


class FrozenEncoderModel(PreTrainedModel):
    """It is built and loaded with its encoders frozen. To tune one, call `model.encoder.requires_grad_(True)`."""

    pipeline_auto_class: ClassVar[str]
    _source_card = ""
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["GridEncoder", "RegionEncoder", "Listener", "Planner"]  # noqa: RUF012

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **options: Any) -> Any:
        """As in transformers. It also remembers the card, for `save_pretrained` and `push_to_hub`."""
        loaded: Any = super().from_pretrained(pretrained_model_name_or_path, *args, **options)
        model = loaded[0] if options.get("output_loading_info") else loaded
        download = {name: options[name] for name in _DOWNLOAD_OPTIONS if options.get(name)}
        with suppress(OSError):  # it has no card, so a copy gets the general terms
            if pretrained_model_name_or_path and (
                card := cached_file(pretrained_model_name_or_path, _CARD, **download)
            ):
                model._source_card = Path(card).read_text(encoding="utf-8-sig", errors="replace")
        return loaded

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, **options: Any) -> None:  # type: ignore[override]
        """Save the model as transformers does, with a card that has its terms. A card that is there keeps its text."""
        if self.is_remote_code():  # transformers adds the entry for AutoModel alone
            entry = f"{type(self).__module__.rpartition('.')[2]}.{type(self).__name__}"
            self.config.auto_map = getattr(self.config, "auto_map", {}) | {self.pipeline_auto_class: entry}
        push = options.pop("push_to_hub", False)
        super().save_pretrained(save_directory, is_main_process, **options)
        if not is_main_process:
            return
        card = Path(save_directory, _CARD)
        found = card.read_text(encoding="utf-8", errors="surrogateescape") if card.is_file() else ""
        if (content := _card_with_terms(self._source_card, found)) != found:
            card.write_text(content, encoding="utf-8", errors="surrogateescape")
        if push:
            upload = {name: options[name] for name in _UPLOAD_OPTIONS if name in options}
            self.push_to_hub(options.get("repo_id") or Path(save_directory).name, **upload)

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: bool | str | None = None,
        revision: str | None = None,
        max_shard_size: int | str = "50GB",
        tags: list[str] | str | None = None,
        **commit: Any,
    ) -> Any:
        """Upload the model and a card with its terms, in one commit. transformers' own method writes a blank card."""
        hub = HfApi(token=token)
        repo_id = hub.create_repo(repo_id, private=private, repo_type="model", exist_ok=True).repo_id
        if revision and not revision.startswith("refs/pr/"):
            hub.create_branch(repo_id, branch=revision, exist_ok=True)
        with TemporaryDirectory() as folder:
            with suppress(EntryNotFoundError):
                shutil.copyfile(hub.hf_hub_download(repo_id, _CARD, revision=revision), Path(folder, _CARD))
            self.save_pretrained(folder, max_shard_size=max_shard_size)
            if added := [*(self.model_tags or ()), *([tags] if isinstance(tags, str) else tags or ())]:
                card = ModelCard.load(Path(folder, _CARD))
                card.data["tags"] = list(dict.fromkeys([*card.data.get("tags", []), *added]))
                card.save(Path(folder, _CARD))
            return hub.upload_folder(repo_id=repo_id, folder_path=folder, revision=revision, **commit)

    def frozen_parts(self) -> list[nn.Module]:
        return [part for name, part in self.named_children() if name.endswith("encoder")]

    def post_init(self) -> None:
        super().post_init()
        self.gradient_checkpointing = False
        self.tie_weights()

    def tie_weights(self, *args: Any, **kwargs: Any) -> None:
        """Loading makes every weight trainable, and then calls this."""
        super().tie_weights(*args, **kwargs)
        for part in self.frozen_parts():
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> Any:
        """A frozen part keeps its batch statistics, and drops nothing out."""
        super().train(mode)
        for part in self.frozen_parts():
            if not _learns(part):
                part.eval()
        return self

    def _run_encoder(self, encoder: nn.Module, pixel_values: Tensor) -> Tensor:
        # Gradient checkpointing asks for the gradients of every embedding, a frozen encoder's too.
        with torch.set_grad_enabled(torch.is_grad_enabled() and (pixel_values.requires_grad or _learns(encoder))):
            return encoder(pixel_values.to(self.device, self.dtype))


def _learns(part: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in part.parameters())


def _card_with_terms(source: str, found: str) -> str:
    """The card that is `found` in the place, with the terms of `source` added. If there is none, most of `source`."""
    card = _parsed(_UNKNOWN_CARD if _is_blank(source) else source)
    sections = [section.strip() for section in re.split(r"(?m)^(?=## )", card.text)]
    terms = [section for section in sections if re.match(r"(?i)## .*\b(terms|licen[cs]e)\b", section)]
    if not terms:
        terms = [_UNKNOWN_TERMS]
        sections += terms
    if _is_blank(found):
        lasting = [section for section in sections if not section.startswith(("## Scores", "## Training", "## Recipe"))]
        card.data["eval_results"] = None
        card.text = "\n" + "\n\n".join([*lasting, _TRAINING]) + "\n"
        return card.content
    if not (missing := [section for section in terms if section not in found]):
        return found
    kept = _parsed(found)
    if not kept.data.get("license"):
        for name in ("license", "license_name", "license_link"):
            kept.data[name] = card.data.get(name)
    kept.text = "\n\n".join([kept.text.rstrip(), *missing]) + "\n"
    return kept.content


def _parsed(content: str) -> ModelCard:
    try:
        return ModelCard(content, ignore_metadata_errors=True)
    except (ValueError, yaml.YAMLError):  # a broken header stays as text, and must not end a training run
        return ModelCard(f"---\n{{}}\n---\n{content}")


def _is_blank(card: str) -> bool:
    return not card.strip() or all(sign in card for sign in _BLANK_CARD)
