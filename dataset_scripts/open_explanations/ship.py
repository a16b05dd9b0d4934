"""Put a trained speaker into the package, as the shipped one.

python dataset_scripts/open_explanations/ship.py runs/shipped
"""

import json
import shutil
import sys
from pathlib import Path

from artemis_hf.captioning import default_speaker_path


def main(run: Path) -> None:
    """The package keeps its own card. Without their indentation, the large JSON files are 1.4 MB smaller."""
    shipped = Path(default_speaker_path())
    for path in run.iterdir():
        if path.name in ("tokenizer.json", "training.json"):
            content = json.dumps(json.loads(path.read_bytes()), ensure_ascii=False, separators=(",", ":"))
            (shipped / path.name).write_text(content, encoding="utf-8")
        elif path.is_file() and path.name != "README.md":
            shutil.copyfile(path, shipped / path.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
