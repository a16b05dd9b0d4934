"""Chooses one alignment among the matches by a beam search along the reference. Compiled by Numba.

Denkowski and Lavie (2014) rank alignments by words covered, then fewest chunks, then least distance between matched
positions. Published scores come from their jar, whose output departs from that in two ways, both kept here:
an inexact match covers half of its words on each side, rounded down, and a match's distance is charged to the
alternatives that come after it rather than to itself.
"""

import numpy as np
from numba import njit

from artemis_hf.metrics.meteor.matching import EXACT, Match

BEAM = 40

# The three criteria are the digits of one integer cost.
_CHUNK = 1 << 32
_COVERED = -(1 << 46)
_NONE = -1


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
