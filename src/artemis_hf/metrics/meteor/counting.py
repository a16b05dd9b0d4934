"""Aligns many sentence pairs and counts what METEOR's formula needs. Compiled by Numba.

Numba's cache watches this file alone: after editing the two modules that it imports, delete `__pycache__`.
"""

import numpy as np
from numba import njit

from artemis_hf.metrics.meteor.matching import Relations, find_matches
from artemis_hf.metrics.meteor.search import best_alignment


@njit(cache=True)
def count_alignments(
    pairs: np.ndarray,
    words: np.ndarray,
    offsets: np.ndarray,
    phrases: np.ndarray,
    relations: Relations,
    word_weights: np.ndarray,
    matcher_weights: np.ndarray,
) -> np.ndarray:
    """For each (prediction, reference) row of `pairs`: the weight matched on each side, words matched, and chunks."""
    counts = np.zeros((len(pairs), 4), np.int64)
    marks = np.zeros(max(len(relations.stems), len(relations.paraphrase_offsets)), np.int8)
    for row in range(len(pairs)):
        ours = slice(offsets[pairs[row, 0]], offsets[pairs[row, 0] + 1])
        theirs = slice(offsets[pairs[row, 1]], offsets[pairs[row, 1] + 1])
        prediction, reference = words[ours], words[theirs]
        matches = find_matches(prediction, reference, phrases[ours], phrases[theirs], relations, marks)
        next_i = next_j = -1
        for j, j_length, i, i_length, matcher in best_alignment(matches, len(prediction), len(reference)):
            for word in range(i, i + i_length):
                counts[row, 0] += matcher_weights[matcher] * word_weights[prediction[word]]
            for word in range(j, j + j_length):
                counts[row, 1] += matcher_weights[matcher] * word_weights[reference[word]]
            counts[row, 2] += i_length + j_length
            counts[row, 3] += i + i_length != next_i or j + j_length != next_j
            next_i, next_j = i, j
        # A sentence matched whole and in order has no fragmentation, and adds none to the corpus.
        if counts[row, 3] == 1 and counts[row, 2] == len(prediction) + len(reference):
            counts[row, 3] = 0
    return counts
