"""pycocoevalcap as the oracle. Run this file, with Java, to refresh `oracle.json` after editing its sentences."""

import json
from functools import cache
from pathlib import Path

STORED = Path(__file__).with_name("oracle.json")


def coco_tokens(captions):
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    return PTBTokenizer().tokenize({0: [{"caption": text} for text in captions]})[0]


def isolated_coco_tokens(captions):
    """Java reads all captions as one text and looks into the next line, so a neutral line goes after each."""
    return coco_tokens([line for text in captions for line in (text, "x")])[::2]


def coco_rows(rows):
    tokens = iter(coco_tokens([text for row in rows for text in row]))
    return [[next(tokens) for _ in row] for row in rows]


def coco_scores(rows, meteor=True):
    """`{key: [corpus score, item scores]}` for tokenised rows, each a prediction followed by its references."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    truth, said = dict(enumerate(row[1:] for row in rows)), dict(enumerate(row[:1] for row in rows))
    bleu = zip(*Bleu(4).compute_score(truth, said, verbose=0), strict=True)
    scores = {f"bleu_{order}": score for order, score in enumerate(bleu, 1)}
    scorers = {"rouge_l": Rouge(), "cider": Cider()} | ({"meteor": _meteor()} if meteor else {})
    scores |= {key: scorer.compute_score(truth, said) for key, scorer in scorers.items()}
    return {key: [float(total), list(map(float, items))] for key, (total, items) in scores.items()}


@cache
def _meteor():
    from pycocoevalcap.meteor.meteor import Meteor

    return Meteor()


def stop_meteor():
    _meteor.cache_clear()


def record(stored):
    """What the oracle says about the sentences of `stored`."""
    pairs = [[prediction, reference] for prediction, reference, _ in stored["meteor"]]
    return {
        "tokens": dict(zip(stored["tokens"], isolated_coco_tokens(stored["tokens"]), strict=True)),
        "items": stored["items"],
        "scores": coco_scores(coco_rows(stored["items"])),
        "meteor": [[*pair, score] for pair, score in zip(pairs, coco_scores(pairs)["meteor"][1], strict=True)],
    }


def _one_entry_a_line(section):
    if isinstance(section, dict):
        return "{\n" + ",\n".join(f"  {json.dumps(dict([entry]))[1:-1]}" for entry in section.items()) + "\n }"
    return "[\n" + ",\n".join(f"  {json.dumps(entry)}" for entry in section) + "\n ]"


if __name__ == "__main__":
    sections = record(json.loads(STORED.read_text())).items()
    stop_meteor()
    STORED.write_text("{\n" + ",\n".join(f' "{name}": {_one_entry_a_line(part)}' for name, part in sections) + "\n}\n")
