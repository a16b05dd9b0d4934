"""Times nine sentences for each of six pictures, as whole processes: ours, and the stock pipeline on its weights.

python benchmarks/first_captions.py [--before DIR]

DIR is the `src` folder of another checkout, whose default speaker is timed too. The models must have been downloaded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from tables import print_table

from artemis_hf.captioning import default_speaker_path
from artemis_hf.emotions import EMOTIONS

PICTURES = Path(__file__).resolve().parents[1] / "docs" / "pictures"
STOCK = f"""
import sys
from pathlib import Path
from transformers import AutoProcessor, pipeline

one_tile = {{"do_image_splitting": False, "size": {{"longest_edge": 512}}}}
processor = AutoProcessor.from_pretrained("HuggingFaceTB/SmolVLM-500M-Instruct", **one_tile)
speaker = pipeline("image-text-to-text", model=sys.argv[1], processor=processor, dtype="auto")
speaker.processor.tokenizer.padding_side = "left"
for path in sorted(Path(sys.argv[2]).iterdir()):
    picture = {{"type": "image", "path": str(path)}}
    asked = [[picture, {{"type": "text", "text": emotion}}] for emotion in {list(EMOTIONS)}]
    chats = [[{{"role": "user", "content": content}}] for content in asked]
    for answer in speaker(text=chats, batch_size=9, max_new_tokens=40, return_full_text=False):
        print(answer[0]["generated_text"].strip())
"""


def measure(arguments: list[str], **variables: str) -> list[str]:
    with tempfile.TemporaryDirectory() as cache:
        started, environment = time.monotonic(), os.environ | {"ARTEMIS_HF_CACHE": cache} | variables
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, env=environment)
        sentences = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    if status or len(sentences) != 6 * len(EMOTIONS):
        sys.exit(f"The command failed, after {len(sentences)} sentences.")
    return [f"{time.monotonic() - started:.0f} s", f"{usage.ru_maxrss / 1e6:.1f} GB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--before")
    before = parser.parse_args().before
    with tempfile.TemporaryDirectory() as folder:
        for path in PICTURES.glob("*.jpg"):
            whole = Image.open(path)
            left, right = (0, 0, whole.width // 2, whole.height), (whole.width // 2, 0, *whole.size)
            for number, picture in enumerate((whole, whole.crop(left), whole.crop(right))):
                picture.save(Path(folder, f"{path.stem}-{number}.jpg"))
        command = ["-m", "artemis_hf", "caption", folder, "--emotion", "all"]
        rows = [["`artemis-hf caption`", *measure(command)]]
        rows.append(
            ["The stock pipeline, on the same adapter", *measure(["-c", STOCK, default_speaker_path(), folder])]
        )
        if before:
            rows.append(["Version 0.1, which prompted the base model", *measure(command, PYTHONPATH=before)])
    print_table("first-captions", ["54 sentences", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    main()
