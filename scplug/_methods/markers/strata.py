"""Sets of cells so alike in batch and depth that their labels may be shuffled."""

from math import isqrt

import numpy as np

MIN_STRATUM = 10  # cells on average; each stratum costs the test about one cell's worth of information


def depth_strata(n_positive: np.ndarray, n_detected: np.ndarray, batches: np.ndarray, n_strata: int) -> np.ndarray:
    """Cut each batch into up to `n_strata` parts by its cells' numbers of positive, and then of detected, genes.

    Neither is enough alone. After normalisation, a single molecule reaches the cutoff in a shallow cell and not
    in a deep one, so cells of very different depth can detect equally many genes.
    """
    strata, n_used = np.empty(len(batches), np.int64), 0
    for cells in np.split(np.argsort(batches, kind="stable"), np.bincount(batches).cumsum()[:-1]):
        n_bins = min(n_strata, max(len(cells) // MIN_STRATUM, 1))
        coarse = _quantile_bins(n_positive[cells], isqrt(n_bins))
        sizes = np.bincount(coarse)
        edges = np.r_[0, np.rint(sizes.cumsum() * n_bins / len(cells))].astype(int)
        for part in np.flatnonzero(sizes):
            members = cells[coarse == part]
            fine = edges[part] + _quantile_bins(n_detected[members], edges[part + 1] - edges[part])
            strata[members] = n_used + np.minimum(fine, n_bins - 1)
        n_used += n_bins
    return ((np.bincount(strata) > 0).cumsum() - 1)[strata]


def _quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Bin whole numbers by their rank. Equal ones stay together, so bins may be empty."""
    counts = np.bincount(values)
    return ((counts.cumsum() - counts) * n_bins // len(values))[values]
