"""Finds every way in which words and phrases of a prediction match those of a reference. Compiled by Numba."""

from typing import NamedTuple

import numpy as np
from numba import njit

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

Match = tuple[int, int, int, int, int]
"""Start and length in the reference, start and length in the prediction, and the matcher."""


class Relations(NamedTuple):
    """How the words and phrases of one corpus relate, as the flat arrays that Numba takes."""

    stems: np.ndarray
    synonyms: np.ndarray
    synonym_offsets: np.ndarray
    paraphrases: np.ndarray
    paraphrase_offsets: np.ndarray


@njit(cache=True)
def find_matches(
    prediction: np.ndarray,
    reference: np.ndarray,
    prediction_phrases: np.ndarray,
    reference_phrases: np.ndarray,
    relations: Relations,
    marks: np.ndarray,
) -> list[Match]:
    """Matches in the order that breaks ties between alignments. Two matchers may both offer the same words.

    `marks` is scratch space with a zero for every word and phrase, and is left that way.
    """
    matches = []
    identical = len(prediction) == len(reference)
    for j in range(len(reference)):
        identical = identical and prediction[j] == reference[j]
        for i in range(len(prediction)):
            if prediction[i] == reference[j]:
                matches.append((j, 1, i, 1, EXACT))
    if identical:
        return matches

    stems, synonyms, offsets = relations.stems, relations.synonyms, relations.synonym_offsets
    for j in range(len(reference)):
        word = reference[j]
        for i in range(len(prediction)):
            if prediction[i] != word and stems[prediction[i]] == stems[word]:
                matches.append((j, 1, i, 1, STEM))
        for index in range(offsets[word], offsets[word + 1]):
            marks[synonyms[index]] = 1
        for i in range(len(prediction)):
            if marks[prediction[i]]:
                matches.append((j, 1, i, 1, SYNONYM))
        for index in range(offsets[word], offsets[word + 1]):
            marks[synonyms[index]] = 0

    # The table is not symmetric, so it is read from each side.
    for j, j_length, i, i_length in _paraphrases(reference_phrases, prediction_phrases, relations, marks):
        matches.append((j, j_length, i, i_length, PARAPHRASE))
    for i, i_length, j, j_length in _paraphrases(prediction_phrases, reference_phrases, relations, marks):
        matches.append((j, j_length, i, i_length, PARAPHRASE))
    return matches


@njit(cache=True)
def _paraphrases(
    source: np.ndarray, target: np.ndarray, relations: Relations, marks: np.ndarray
) -> list[tuple[int, int, int, int]]:
    """Start and length of a phrase in `source`, and of its paraphrase in `target`."""
    paraphrases, offsets = relations.paraphrases, relations.paraphrase_offsets
    for position in range(len(target)):
        for extra in range(target.shape[1]):
            if target[position, extra] >= 0:
                marks[target[position, extra]] = extra + 1
    found = []
    for start in range(len(source)):
        for extra in range(source.shape[1]):
            phrase = source[start, extra]
            if phrase < 0:
                break
            for index in range(offsets[phrase], offsets[phrase + 1]):
                length = marks[paraphrases[index]]
                if length:
                    for position in range(len(target)):
                        if target[position, length - 1] == paraphrases[index]:
                            found.append((start, extra + 1, position, int(length)))
    for position in range(len(target)):
        for extra in range(target.shape[1]):
            if target[position, extra] >= 0:
                marks[target[position, extra]] = 0
    return found
