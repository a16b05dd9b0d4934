"""Whether the quickstart's speaker gives each of its gallery's pictures nine different sentences that fit.

A sentence fits if one of the gallery's viewers wrote it, word for word, for that picture and that emotion.

artemis-hf quickstart --no-serve --out FOLDER && python benchmarks/quickstart.py FOLDER
"""

import argparse
from collections import defaultdict
from pathlib import Path

from artemis_hf.captioning import Speaker
from artemis_hf.data import PreparedDataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    dataset, speaker = PreparedDataset(folder / "artemis_v2"), Speaker.load(folder / "runs" / "quickstart")
    for split in dataset.splits("full"):
        written = defaultdict(set)
        for row in dataset.rows("full", split).to_pylist():
            written[row["file_name"], dataset.emotions.names[row["emotion"]]].add(row["utterance"].lower().rstrip("."))
        files = dataset.paintings(split)["file_name"].to_pylist()
        captions = speaker.caption([dataset.folder / name for name in files], "all")
        each = len(speaker.emotions)
        different = fitting = 0
        for number, name in enumerate(files):
            own = captions[number * each : (number + 1) * each]
            different += len({caption.text for caption in own}) == each
            unfit = [caption for caption in own if caption.text not in written[name, caption.emotion]]
            fitting += not unfit
            for caption in unfit:
                print(f"  {name}, {caption.emotion}: {caption.text!r}, for {min(written[name, caption.emotion])!r}")
        print(
            f"{split}: of {len(files)} pictures, {different} get {each} different sentences, and all fit for {fitting}"
        )


if __name__ == "__main__":
    main()
