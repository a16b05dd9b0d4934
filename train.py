"""`accelerate launch train.py ARGS` is `artemis-hf train ARGS`."""

import sys

from artemis_hf.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    main()
