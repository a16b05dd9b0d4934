"""What a vision-language speaker is asked, and how it sees images."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from artemis_hf.emotions import EMOTIONS, FEELINGS
from artemis_hf.errors import InputError, one_line
from artemis_hf.pretrained import model_file
from artemis_hf.storage import require_format

DEFAULT_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SETTINGS = "speaker.json"
_FORMAT_VERSION = 1


class VlmConfig(BaseModel):
    """Saved as `speaker.json` beside a tuned model's adapter. The defaults are those of an untrained model.

    `question` is the user's turn, and `opening` the start of the answer, which the model goes on with. In both,
    `{emotion}` stands for the emotion's name and `{feeling}` for the word that follows "I feel".
    """

    model_config = ConfigDict(extra="forbid")

    format_version: int = _FORMAT_VERSION
    question: str = "What in this picture makes you feel {feeling}? Answer in one sentence."
    opening: str = "I feel {feeling} because"
    image_size: PositiveInt = 512
    emotions: list[str] | None = list(EMOTIONS)
    generation: dict[str, Any] = {"max_new_tokens": 48, "min_new_tokens": 4, "no_repeat_ngram_size": 3}
    trained: bool = False
    synthetic: bool = False

    def filled(self, template: str) -> list[str]:
        """The template for each emotion; once for a plain speaker."""
        words = FEELINGS.items() if self.emotions else [("a feeling", "something")]
        return [template.replace("{emotion}", name).replace("{feeling}", feeling) for name, feeling in words]

    @classmethod
    def read(cls, source: str | Path) -> "VlmConfig | None":
        """The settings of a tuned speaker, if `source` is one."""
        if (path := model_file(source, SETTINGS)) is None:
            return None
        try:
            content = json.loads(path.read_bytes())
            require_format(path, content["format_version"], _FORMAT_VERSION)
            return cls.model_validate(content)
        except InputError:
            raise
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: {one_line(error)} Restore it, or train again.") from error
