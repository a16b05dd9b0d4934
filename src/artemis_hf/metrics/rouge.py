"""ROUGE-L (Lin, 2004) as COCO computes it: precision and recall are maximised over references separately."""

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from artemis_hf.metrics.corpus import Corpus
from artemis_hf.metrics.statistics import Statistics

BETA = 1.2


def rouge_statistics(corpus: Corpus) -> Statistics:
    empty = chr(len(corpus.tokens.vocabulary))  # COCO reads an empty caption as one empty word
    spelled = [sentence or empty for sentence in corpus.tokens.spelled()]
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
