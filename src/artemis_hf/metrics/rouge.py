"""ROUGE-L (Lin, 2004) as COCO computes it: precision and recall are maximised over references separately."""

from itertools import pairwise

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.ragged import Ragged
from artemis_hf.metrics.statistics import Statistics

BETA = 1.2


def rouge_statistics(corpus: Corpus) -> Statistics:
    vocabulary, words = corpus.encoded
    spelled = spell(words)
    # COCO's ROUGE-L splits at plain spaces alone, unlike its other metrics: an empty caption is one empty word,
    # and a token with a no-break space in it, such as a mixed fraction, stays whole.
    if odd := [index for index, text in enumerate(corpus.sentences) if not text or "\xa0" in text]:
        ids = {word: index for index, word in enumerate(vocabulary)}
        for index in odd:
            spelled[index] = "".join(chr(ids.setdefault(word, len(ids))) for word in corpus.sentences[index].split(" "))

    references = corpus.pair_references
    left, right = corpus.pair_prediction[references.rows], references.values
    strings, lengths = np.array(spelled, dtype=object), np.fromiter(map(len, spelled), dtype=np.int64)
    common = cpdist(strings[left], strings[right], scorer=LCSseq.similarity)
    precision = np.maximum.reduceat(common / lengths[left], references.offsets[:-1])
    recall = np.maximum.reduceat(common / lengths[right], references.offsets[:-1])
    scores = np.divide(
        (1 + BETA**2) * precision * recall, recall + BETA**2 * precision, out=np.zeros(len(recall)), where=recall > 0
    )
    return Statistics.mean("rouge_l", scores[corpus.item_pair])


def spell(words: Ragged) -> list[str]:
    """Each sentence as a string with one character per word, which is what RapidFuzz compares fastest."""
    text = words.values.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [text[start:end] for start, end in pairwise(words.offsets.tolist())]
