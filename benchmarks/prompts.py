"""Compares prompts for the untrained vlm speaker on validation paintings.

python benchmarks/prompts.py artemis_v2 --paintings 60
"""

import argparse

from artemis_hf.captioning import Speaker
from artemis_hf.captioning.vlm.modeling import load_chat_model
from artemis_hf.captioning.vlm.processing import DEFAULT_VLM, UNTRAINED, VlmConfig
from artemis_hf.data import PreparedDataset
from artemis_hf.devices import process_state
from artemis_hf.evaluation.protocols import PROTOCOLS, build_eval_set
from artemis_hf.evaluation.scorer import Scorer
from artemis_hf.evaluation.validation import caption_eval_set
from artemis_hf.models.modeling_precision import fast_dtype

PROMPTS = [
    ("Why does this picture evoke {emotion}? Answer in one sentence.", ""),
    ("What in this picture makes you feel {feeling}? Answer in one sentence.", "I feel {feeling} because"),
    ("Why does this picture make you feel {feeling}?", "This picture makes me feel {feeling} because the"),
    ("What do you see, and how does it make you feel?", "It makes me feel {feeling} to see"),
    ("Describe this picture briefly.", "I feel {feeling} when I look at the"),
    (UNTRAINED.question, UNTRAINED.opening),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--paintings", type=int, default=60)
    options = parser.parse_args()
    data, device = PreparedDataset(options.dataset), process_state().device
    eval_set = build_eval_set(data, PROTOCOLS["default"], None, "validation").sample(options.paintings)
    scorer = Scorer(data, eval_set, ["cider", "diversity", "specificity", "emotional_alignment"])
    for question, opening in PROMPTS:
        model, processor = load_chat_model(
            DEFAULT_VLM, VlmConfig(question=question, opening=opening), fast_dtype(device)
        )
        captions = caption_eval_set(Speaker(model.to(device), processor), data, eval_set)
        scores = scorer.score("vlm", eval_set, captions, "annotated").summary()["scores"]
        shown = ("cider", "specificity", "emotion_heard", "distinct", "length")
        print(f"{question} | {opening}", *(f"{name} {scores[name]:.3f}" for name in shown), sep="\n  ", flush=True)
        print(*(f"  > {caption}" for caption in captions[:: len(captions) // 6]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
