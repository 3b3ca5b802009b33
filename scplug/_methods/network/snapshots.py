"""Time courses in which each cell is seen once, so that its future has to be borrowed from cells like it."""

import numpy as np
from scipy import sparse

from scplug._core.seeds import generator

MOST_REPLICATES = 5  # more rows per time than this are cells
MOST_STAGES = 20
_FEWEST_PSEUDOTIMES = 50  # fewer distinct times are a designed experiment
_DRIFT = 1.1  # along a real trajectory, two steps lead at least this much further than one
_N_NEIGHBORS = 10
_MOST_PARTNERS = 1000  # cells searched per stage, which keeps the cost linear
_CELLS_PER_SEARCH = 4096


def are_snapshots(means: sparse.csr_array, regulators: sparse.csr_array) -> bool:
    """Tell whether a series, given as the `means` of its times, has many cells per time or is a pseudotime."""
    n_times = means.shape[0]
    if means.nnz > MOST_REPLICATES * n_times:
        return True
    if n_times < _FEWEST_PSEUDOTIMES:
        return False
    starts = np.arange(0, n_times - 2, n_times // _MOST_PARTNERS + 1)
    one, two = (((means[starts + lag] - means[starts]) @ regulators).power(2).sum() for lag in (1, 2))
    return bool(two < _DRIFT * one)


def snapshot_stages(ranks: np.ndarray) -> np.ndarray:
    """Merge ascending ranks of times into at most `MOST_STAGES` stages of similar size."""
    if ranks[-1] < MOST_STAGES:
        return ranks
    middles = (np.searchsorted(ranks, ranks) + np.searchsorted(ranks, ranks, "right")) // 2
    return np.unique(middles * MOST_STAGES // (len(ranks) + 1), return_inverse=True)[1]


def pair_cells(regulators: sparse.csr_array, earlier: np.ndarray, later: np.ndarray, seed: int) -> sparse.csr_array:
    """Make the matrix that averages, for each `earlier` cell, the `later` cells nearest in their regulators."""
    if len(later) > _MOST_PARTNERS:
        later = generator(seed, "partners").choice(later, _MOST_PARTNERS, replace=False)
    partners, n_neighbors = regulators[later].toarray().astype(float), min(_N_NEIGHBORS, len(later))
    lengths, transposed, nearest = (partners**2).sum(axis=1), np.ascontiguousarray(partners.T), []
    for cells in np.array_split(earlier, -(-len(earlier) // _CELLS_PER_SEARCH)):
        distances = lengths - 2 * (regulators[cells] @ transposed)
        nearest.append(later[np.argpartition(distances, n_neighbors - 1)[:, :n_neighbors]].ravel())
    columns = np.concatenate(nearest)
    arrays = np.full(len(columns), 1 / n_neighbors), columns, np.arange(len(earlier) + 1) * n_neighbors
    return sparse.csr_array(arrays, (len(earlier), regulators.shape[0]))
