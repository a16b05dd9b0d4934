"""Time the candidates of a collection on random vectors, and measure the peak memory.

python benchmarks/candidates.py --paintings 80000    # the size of ArtEmis, two thirds of it biased
"""

import argparse
import resource
import sys
import time

import numpy as np
from tables import print_table

from artemis_hf.contrast import choose_candidates
from artemis_hf.contrast.index import DUPLICATE_SIMILARITY
from artemis_hf.features.search import SHAPE, Search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--paintings", type=int, default=80_000)
    parser.add_argument("--dimensions", type=int, default=768)
    parser.add_argument("--biased", type=float, default=52_933 / 80_031, help="their share; by default the paper's")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((options.paintings, options.dimensions), dtype=np.float32)
    scores = rng.choice([-1, -0.6, 0.4, 0.6, 1], options.paintings) * (rng.random(options.paintings) < options.biased)
    sketches = rng.integers(0, 256, (options.paintings, *SHAPE), dtype=np.uint8)
    start = time.perf_counter()
    candidates = choose_candidates(
        Search(vectors, duplicate_similarity=DUPLICATE_SIMILARITY, sketches=sketches), scores
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    row = [f"{options.paintings:,}", f"{len(candidates):,}", f"{time.perf_counter() - start:.0f} s", f"{peak:.1f} GB"]
    print_table("candidates", ["Paintings", "Biased", "Time", "Peak memory"], [row])


if __name__ == "__main__":
    main()
