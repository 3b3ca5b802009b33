"""From a matrix and groups of its cells to counts and p-values."""

import numpy as np

from scplug._core.matrix import Matrix
from scplug._methods.markers.counting import cell_depths, count_detected
from scplug._methods.markers.cutoffs import choose_cutoffs
from scplug._methods.markers.pvalues import shuffle_pvalues
from scplug._methods.markers.scores import GroupCounts
from scplug._methods.markers.strata import depth_strata


def sort_genes(
    matrix: Matrix,
    codes: np.ndarray,
    *,
    binarize: str | float = "median",
    n_strata: int = 20,
    batches: np.ndarray | None = None,
    genes: np.ndarray | None = None,
) -> tuple[GroupCounts, np.ndarray]:
    """Count each gene's detecting cells in each group, and find the p-values of those counts.

    `codes` and `batches` number the cells' groups and batches from 0, without gaps. The mask `genes` marks the
    genes that decide the cutoff. All genes are counted, and all tell a cell's depth.
    """
    cutoffs = choose_cutoffs(matrix, binarize, genes)
    strata = np.zeros_like(codes) if batches is None else batches
    if n_strata > 1:
        strata = depth_strata(*cell_depths(matrix, cutoffs), strata, n_strata)
    counts, detected_in_strata = count_detected(matrix, cutoffs, codes, strata)
    return counts, shuffle_pvalues(counts.detected, detected_in_strata, codes, strata, matrix.n_jobs)


def count_groups(matrix: Matrix, codes: np.ndarray, *, binarize: str | float = "median") -> GroupCounts:
    """Count as `sort_genes` does, without the p-values."""
    return count_detected(matrix, choose_cutoffs(matrix, binarize, None), codes, np.zeros_like(codes))[0]
