"""The heaviest neighbours of a vertex's neighbours."""

import numpy as np

from line_spark.kernels.hashing import mix
from line_spark.kernels.jit import jit

Lists = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, entries, weights


@jit
def heaviest_two_hop(
    paths: Lists,
    lists: Lists,
    taken: tuple[np.ndarray, np.ndarray],
    room: np.ndarray,
    keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each source i, the room[i] targets j with the largest sum over k of w_ik * share_kj.

    paths  for each source, the lists k that it reaches, and w_ik
    lists  for each list, its targets j, and share_kj
    taken  for each source, the targets that it must not get; the first is itself
    keys   a hash of each target, which breaks ties

    Returns the sources, targets and weights of the new arcs.
    """
    path_indptr, path_lists, path_weights = paths
    list_indptr, list_targets, list_shares = lists
    taken_indptr, taken_targets = taken
    sources, targets = np.empty(room.sum(), np.int32), np.empty(room.sum(), np.int32)
    weights = np.empty(room.sum(), np.float64)
    totals, seen = np.zeros(len(keys)), np.empty(len(keys), np.int32)
    added = 0
    for source in range(len(room)):
        own = taken_targets[taken_indptr[source] : taken_indptr[source + 1]]
        totals[own] = -np.inf
        count = 0
        for path in range(path_indptr[source], path_indptr[source + 1]):
            for at in range(list_indptr[path_lists[path]], list_indptr[path_lists[path] + 1]):
                target = list_targets[at]
                if totals[target] == 0:
                    seen[count] = target
                    count += 1
                totals[target] += path_weights[path] * list_shares[at]
        # Insertion into a short sorted run: most candidates fail the first comparison.
        best = np.empty(min(count, room[source]))
        for at in range(count):
            target = seen[at]
            tie = (mix(keys[own[0]] + mix(keys[target])) >> np.uint64(11)) * 2.0**-53
            rank, place = totals[target] * (1 + 1e-9 * tie), min(at, len(best))
            if place == len(best):
                if place == 0 or rank <= best[-1]:
                    continue
                place -= 1
            while place and best[place - 1] < rank:
                best[place], targets[added + place] = best[place - 1], targets[added + place - 1]
                place -= 1
            best[place], targets[added + place] = rank, target
        for at in range(added, added + len(best)):
            sources[at], weights[at] = source, totals[targets[at]]
        added += len(best)
        totals[seen[:count]] = 0
        totals[own] = 0
    return sources[:added], targets[:added], weights[:added]
