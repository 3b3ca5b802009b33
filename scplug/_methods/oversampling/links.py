"""Recognising a matrix as normalised counts, so that new counts can be normalised alike."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

TOLERANCE = 2e-3  # float16 passes
COMPARED_ENTRIES = 2**19  # at a time


@dataclass(frozen=True)
class Link:
    """A matrix that is counts times a factor per cell, perhaps followed by log1p."""

    scale: np.ndarray
    logged: bool

    def apply(self, counts: sparse.csr_array, cells: np.ndarray | slice) -> sparse.csr_array:
        """Normalise `counts` as the real `cells` were."""
        values = np.repeat(self.scale[cells], np.diff(counts.indptr)) * counts.data
        values = np.log1p(values, out=values) if self.logged else values
        return sparse.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)


def find_link(counts: sparse.csr_array, other: sparse.csr_array) -> Link | None:
    """Find how `other` was made from `counts`, if by normalising. Both are canonical."""
    if other is counts:
        return Link(np.ones(counts.shape[0]), logged=False)
    if not (np.array_equal(counts.indptr, other.indptr) and np.array_equal(counts.indices, other.indices)):
        return None
    filled = np.diff(counts.indptr) > 0
    firsts = counts.indptr[:-1][filled]
    step = max(COMPARED_ENTRIES * counts.shape[0] // max(counts.nnz, 1), 1)
    spans = [slice(first, first + step) for first in range(0, counts.shape[0], step)]
    for logged in (False, True):
        link, values = Link(np.ones(counts.shape[0]), logged), other.data[firsts].astype(np.float64)
        with np.errstate(all="ignore"):  # Values that were never logged may overflow, and then do not match.
            link.scale[filled] = (np.expm1(values) if logged else values) / counts.data[firsts]
            if all(_close(link.apply(counts[span], span).data, other[span].data) for span in spans):
                return link
    return None


def _close(expected: np.ndarray, found: np.ndarray) -> bool:
    return bool(np.all(np.abs(expected - found) <= TOLERANCE * np.abs(found)))
