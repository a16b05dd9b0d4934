"""Scores the untrained speaker, which is slow, on a few test paintings.

python benchmarks/slow_speakers.py   # where speakers.py has run
"""

from speakers import HEADLINE, METRICS, controls, evaluated, print_scores

from artemis_hf.captioning.vlm.processing import DEFAULT_VLM


def main() -> None:
    summary = evaluated("untrained", DEFAULT_VLM, paintings=30, metrics=METRICS)
    rows = {"Untrained `vlm`": summary["models"][0], "*One annotator*": controls(summary)["*One annotator*"]}
    print_scores("untrained", rows, HEADLINE)
    print_scores("card-vlm", rows, HEADLINE, intervals=False)


if __name__ == "__main__":
    main()
