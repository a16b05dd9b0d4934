"""Aligns sentence pairs: finds every match of words and phrases, and chooses among them by a beam search. Uses Numba.

Denkowski and Lavie (2014) rank alignments by words covered, then fewest chunks, then least distance between matched
positions. Published scores come from their jar, whose output departs from that in two ways, both kept here:
an inexact match covers half of its words on each side, rounded down, and a match's distance is charged to the
alternatives that come after it rather than to itself.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

Match = tuple[int, int, int, int, int]
"""Start and length in the reference, start and length in the prediction, and the matcher."""
BEAM = 40

# The three criteria are the digits of one integer cost.
_CHUNK = 1 << 32
_COVERED = -(1 << 46)
_NONE = -1


class Relations(NamedTuple):
    """How the words and phrases of one corpus relate, as the flat arrays that Numba takes."""

    stems: np.ndarray
    synonyms: np.ndarray
    synonym_offsets: np.ndarray
    paraphrases: np.ndarray
    paraphrase_offsets: np.ndarray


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


@njit(cache=True)
def best_alignment(matches: list[Match], prediction_length: int, reference_length: int) -> list[Match]:
    """The chosen matches, from the end of the reference to its start."""
    first, following, forced = _index(matches, prediction_length, reference_length)
    # Row j of these is the beam before reference word j: each path's cost, its last step, and where that came from.
    cost = np.empty((reference_length + 1, BEAM), np.int64)
    step = np.empty((reference_length + 1, BEAM), np.int64)
    parent = np.empty((reference_length + 1, BEAM), np.int64)
    used = np.zeros((2, BEAM, prediction_length), np.bool_)
    cost[0, 0], step[0, 0], size = 0, _NONE, 1

    for j in range(reference_length):
        now, grown = j % 2, 0
        for path in range(size):
            total, last, chunk_end = cost[j, path], step[j, path], _NONE
            if last != _NONE:
                if j < matches[last][0] + matches[last][1]:  # still inside a phrase
                    grown = _offer(cost, step, parent, j + 1, grown, total, last, path)
                    continue
                chunk_end = matches[last][2] + matches[last][3]
            index = first[j]
            while index != _NONE:
                _, j_length, i, i_length, matcher = matches[index]
                free = True
                for word in range(i, i + i_length):
                    free &= not used[now, path, word]
                if free:
                    covered = 2 if matcher == EXACT else j_length // 2 + i_length // 2
                    extended = total + covered * _COVERED + (_CHUNK if chunk_end not in (_NONE, i) else 0)
                    grown = _offer(cost, step, parent, j + 1, grown, extended, index, path)
                    total += abs(i - j)
                index = following[index]
            if not forced[j]:
                grown = _offer(cost, step, parent, j + 1, grown, total + (last != _NONE) * _CHUNK, _NONE, path)
        size = grown
        for path in range(size):
            origin, last = parent[j + 1, path], step[j + 1, path]
            for word in range(prediction_length):
                used[1 - now, path, word] = used[now, origin, word]
            if last != _NONE:
                for word in range(matches[last][2], matches[last][2] + matches[last][3]):
                    used[1 - now, path, word] = True

    best = 0
    for path in range(size):
        cost[-1, path] += (step[-1, path] != _NONE) * _CHUNK
        if cost[-1, path] < cost[-1, best]:
            best = path
    chosen = []
    for j in range(reference_length, 0, -1):
        if step[j, best] != _NONE and matches[step[j, best]][0] == j - 1:
            chosen.append(matches[step[j, best]])
        best = parent[j, best]
    return chosen


@njit(cache=True)
def _index(
    matches: list[Match], prediction_length: int, reference_length: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A linked list of the matches that start at each reference word, and where a match has no rival."""
    first, following = np.full(reference_length, _NONE), np.full(len(matches), _NONE)
    claims = np.zeros(reference_length + prediction_length, np.int64)
    for index in range(len(matches) - 1, -1, -1):
        j, j_length, i, i_length, _ = matches[index]
        first[j], following[index] = index, first[j]
        for word in range(j, j + j_length):
            claims[word] += 1
        for word in range(i, i + i_length):
            claims[reference_length + word] += 1
    forced = np.zeros(reference_length, np.bool_)
    for j, j_length, i, i_length, _ in matches:
        alone = True
        for word in range(j, j + j_length):
            alone &= claims[word] == 1
        for word in range(i, i + i_length):
            alone &= claims[reference_length + word] == 1
        forced[j] = alone
    return first, following, forced


@njit(cache=True)
def _offer(
    cost: np.ndarray, step: np.ndarray, parent: np.ndarray, row: int, size: int, total: int, match: int, origin: int
) -> int:
    """Inserts a path into a sorted beam, behind its equals. Returns the beam's new size."""
    if size == BEAM and total >= cost[row, BEAM - 1]:
        return size
    slot = min(size, BEAM - 1)
    while slot and cost[row, slot - 1] > total:
        cost[row, slot] = cost[row, slot - 1]
        step[row, slot] = step[row, slot - 1]
        parent[row, slot] = parent[row, slot - 1]
        slot -= 1
    cost[row, slot], step[row, slot], parent[row, slot] = total, match, origin
    return min(size + 1, BEAM)
