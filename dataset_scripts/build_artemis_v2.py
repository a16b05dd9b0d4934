"""Build one subset of ArtEmis v2 into the `datasets` cache, with the builder alone.

For a folder that `load_dataset` opens by name and that training reads, run `artemis-hf prepare`.
"""

import argparse
import sys

from artemis_hf.data import ArtemisBuilder
from artemis_hf.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csvs", nargs="+", metavar="CSV", help="the v1 CSV, Contrastive.csv, or both")
    parser.add_argument("--images", action="append", required=True, metavar="DIR", help="a folder of paintings")
    parser.add_argument("--splits", metavar="CSV", help="each painting's split, in place of a seeded draw")
    subsets = [config.name for config in ArtemisBuilder.BUILDER_CONFIGS]
    parser.add_argument("--subset", dest="config_name", choices=subsets)
    parser.add_argument("--cache-dir", metavar="DIR", help="in place of the datasets cache")
    try:
        builder = ArtemisBuilder(**vars(parser.parse_args()))
        builder.download_and_prepare()
    except InputError as error:
        sys.exit(str(error))
    print(builder.as_dataset())
    print(f"Built in {builder.cache_dir}")


if __name__ == "__main__":
    main()
