"""The sentiment of a dataset, and the parts of speech of its first-round captions, as `analyze` counts them.

python benchmarks/bias.py artemis_v2   # needs spaCy's en_core_web_sm
"""

import argparse

import pyarrow as pa
from tables import print_table

from artemis_hf.contrast.analysis import TAGGER, count_votes
from artemis_hf.contrast.bias import Tagger, vote_statistics
from artemis_hf.data import PreparedDataset

PUBLISHED = 15.9, 4.0, 0.9, 1.6, 1.9, 3.0  # the paper's Table 1


def all_rows(data: PreparedDataset, subset: str) -> pa.Table:
    return pa.concat_tables(data.rows(subset, split) for split in data.splits(subset))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    data = PreparedDataset(parser.parse_args().dataset)
    full, first = all_rows(data, "full"), all_rows(data, "artemis")
    figures = vote_statistics(count_votes(full, data.emotions)[1], data.emotions)
    rows = [[f"Annotations that are {side}", f"{share:.1%}"] for side, share in figures["sentiments"].items()]
    rows.append(["Biased paintings", f"{figures['biased_paintings']['total']:,} of {figures['paintings']:,}"])
    print_table("sentiment", ["What is counted", "In the sample"], rows)

    tagger = Tagger(TAGGER)
    means = tagger.summary(tagger(first["utterance"].to_pylist()))
    rows = [["The sample", *(f"{mean:.1f}" for mean in means.values())], ["The paper", *PUBLISHED]]
    print_table("parts-of-speech", ["In each caption", *map(str.capitalize, means)], rows)


if __name__ == "__main__":
    main()
