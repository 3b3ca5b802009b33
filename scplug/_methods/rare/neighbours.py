"""The partition method's neighbour check.

In 20 dimensions a search tree is far slower than matrix products, so one only serves to put similar cells in a tile.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from scplug._core.threads import thread_map

N_NEIGHBOURS = 2
QUERIES, REFERENCES = 256, 1024  # sides of a tile of distances that stays in the cache


class Tiles(NamedTuple):
    """Runs of `REFERENCES` cells, and the box around each."""

    references: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        """Cut `points` into tiles as they come."""
        starts = np.arange(0, len(points), REFERENCES)
        return cls(_as_references(points), np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts))

    def none_within(self, queries: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Mark the `queries` that have no cell nearer than their `reach`. The nearest tiles settle most."""
        points, alone = queries[:, None, :-1], np.ones(len(queries), bool)
        corners = points.clip(self.lows, self.highs)
        to_boxes = np.einsum("qtd,qtd->qt", corners, corners - 2 * points)
        near = np.flatnonzero((to_boxes < reach[:, None]).any(axis=0))
        for tile in near[to_boxes[:, near].sum(axis=0).argsort()]:
            rows = np.flatnonzero(alone & (to_boxes[:, tile] < reach))
            references = self.references[tile * REFERENCES : (tile + 1) * REFERENCES]
            alone[rows] = (queries[rows] @ references.T).min(axis=1) >= reach[rows]
        return alone


def have_flagged_neighbours(points: np.ndarray, flagged: np.ndarray, n_jobs: int) -> np.ndarray:
    """Mark the flagged cells whose two nearest neighbours are flagged too."""
    kept = np.zeros_like(flagged)
    if flagged.sum() > N_NEIGHBOURS:
        order = KDTree(points, leafsize=QUERIES, balanced_tree=False).indices
        cells, others = order[flagged[order]], order[~flagged[order]]
        check = partial(_check, points[cells], _as_references(points[cells]), Tiles.of(points[others]))
        starts = range(0, len(cells), QUERIES)
        kept[cells] = np.concatenate(list(thread_map(check, starts, n_jobs=n_jobs, description="Checking neighbours")))
    return kept


def _as_references(points: np.ndarray) -> np.ndarray:
    """Append a column such that ``[query, 1] @ references.T`` is the squared distance, less the query's own square."""
    return np.column_stack([-2 * points, np.square(points).sum(axis=1)])


def _check(points: np.ndarray, flagged: np.ndarray, others: Tiles, start: int) -> np.ndarray:
    """Look for another cell nearer than the second flagged neighbour.

    Within a population, the flagged cells of the same tile are near enough to prove that there is none.
    """
    queries = np.pad(points[start : start + QUERIES], [(0, 0), (0, 1)], constant_values=1)
    passing = others.none_within(queries, _reach(queries, flagged[start : start + QUERIES], np.arange(len(queries))))
    doubtful = np.flatnonzero(~passing)
    passing[doubtful] = others.none_within(queries[doubtful], _reach(queries[doubtful], flagged, start + doubtful))
    return passing


def _reach(queries: np.ndarray, references: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Measure from each query to its second nearest reference, other than its `own`."""
    distances, rows = queries @ references.T, np.arange(len(queries))
    distances[rows, own] = np.inf
    for _ in range(N_NEIGHBOURS - 1):
        distances[rows, distances.argmin(axis=1)] = np.inf
    return distances.min(axis=1)
