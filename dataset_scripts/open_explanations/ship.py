"""Put a trained speaker into the package, as the shipped one.

python dataset_scripts/open_explanations/ship.py runs/shipped
"""

import shutil
import sys
from pathlib import Path

from artemis_hf.captioning import default_speaker_path

# The tokenizer and the processor are the base model's, and the package keeps its own card.
FILES = (
    "adapter_config.json",
    "adapter_model.safetensors",
    "emotion_head.safetensors",
    "speaker.json",
    "training.json",
)


def main(run: Path) -> None:
    for name in FILES:
        shutil.copyfile(run / name, Path(default_speaker_path(), name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
