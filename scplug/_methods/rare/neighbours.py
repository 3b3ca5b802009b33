"""The partition method's neighbour check."""

from functools import partial

import numpy as np

from scplug._core.threads import thread_map

N_NEIGHBOURS = 2
QUERIES, REFERENCES = 256, 2048  # sides of a tile of distances that stays in the cache


def have_flagged_neighbours(points: np.ndarray, flagged: np.ndarray, n_jobs: int) -> np.ndarray:
    """Mark the flagged cells whose two nearest neighbours are flagged too."""
    kept, cells = np.zeros_like(flagged), np.flatnonzero(flagged)
    if len(cells) > N_NEIGHBOURS:
        check = partial(_check, points[flagged], _as_references(points[flagged]), _as_references(points[~flagged]))
        starts = range(0, len(cells), QUERIES)
        kept[cells] = np.concatenate(list(thread_map(check, starts, n_jobs=n_jobs, description="Checking neighbours")))
    return kept


def _as_references(points: np.ndarray) -> np.ndarray:
    """Append a column such that ``[query, 1] @ references.T`` is the squared distance, less the query's own square."""
    return np.column_stack([-2 * points, np.square(points).sum(axis=1)])


def _check(points: np.ndarray, flagged: np.ndarray, others: np.ndarray, start: int) -> np.ndarray:
    """Look for another cell nearer than the second flagged neighbour. Most that fail are caught in the first tiles."""
    queries = np.pad(points[start : start + QUERIES], [(0, 0), (0, 1)], constant_values=1)
    distances, rows = queries @ flagged.T, np.arange(len(queries))
    distances[rows, start + rows] = np.inf
    for _ in range(N_NEIGHBOURS - 1):
        distances[rows, distances.argmin(axis=1)] = np.inf
    reach, passing = distances.min(axis=1), rows
    for first in range(0, len(others), REFERENCES):
        nearest = (queries[passing] @ others[first : first + REFERENCES].T).min(axis=1)
        passing = passing[nearest >= reach[passing]]
    return np.isin(rows, passing)
