"""New counts by Poisson sampling, and the normalised matrices that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scplug._core.blocks import Block
from scplug._core.jit import inline, kernel
from scplug._methods.oversampling.clusters import Clusters
from scplug._methods.oversampling.stack import as_block, as_csr

# Each new cell takes a share of its rates, uniform in this range, from its parent. Sampling a cell again loses
# genes and the profile adds some; in this range the two about cancel.
PARENT_SHARE = 0.4, 1.0
MAX_RATE = 2.0**62  # numpy's Poisson sampler returns an int64
MAX_STEPPED_RATE = 4.0  # above it, a call to that sampler is faster than counting arrivals
LINK_TOLERANCE = 2e-3  # float16 passes
LINK_ENTRIES = 2**19  # compared at a time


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
    if not (np.array_equal(counts.indptr, other.indptr) and np.array_equal(counts.indices, other.indices)):
        return None
    filled = np.diff(counts.indptr) > 0
    firsts = counts.indptr[:-1][filled]
    step = max(LINK_ENTRIES * counts.shape[0] // max(counts.nnz, 1), 1)
    spans = [slice(first, first + step) for first in range(0, counts.shape[0], step)]
    for logged in (False, True):
        link, values = Link(np.ones(counts.shape[0]), logged), other.data[firsts].astype(np.float64)
        with np.errstate(all="ignore"):  # Values that were never logged may overflow, and then do not match.
            link.scale[filled] = (np.expm1(values) if logged else values) / counts.data[firsts]
            if all(_close(link.apply(counts[span], span).data, other[span].data) for span in spans):
                return link
    return None


def _close(expected: np.ndarray, found: np.ndarray) -> bool:
    return bool(np.all(np.abs(expected - found) <= LINK_TOLERANCE * np.abs(found)))


class CountDraw:
    """Poisson counts around a blend of the parent and its sub-cluster's profile at the parent's library size."""

    def __init__(self, counts: sparse.csr_array, links: Sequence[Link], clusters: Clusters, ceiling: float) -> None:
        self.counts, self.links, self.labels, self.ceiling = as_block(counts), links, clusters.labels, ceiling
        means = clusters.means(counts).sorted_indices()
        self.profiles = as_block(means)
        sizes = counts @ np.ones(counts.shape[1])
        self.depths = np.divide(sizes, means.sum(axis=1)[self.labels], out=np.zeros_like(sizes), where=sizes > 0)

    def __call__(self, parents: np.ndarray, rng: np.random.Generator) -> list[sparse.csr_array]:
        """Draw one cell per parent, in every linked matrix."""
        shares, labels = rng.uniform(*PARENT_SHARE, len(parents)), self.labels[parents]
        weights = shares, (1 - shares) * self.depths[parents]
        counts = as_csr(*draw_poisson(self.counts, parents, self.profiles, labels, *weights, rng), self.counts.width)
        np.minimum(counts.data, self.ceiling, out=counts.data)
        return [link.apply(counts, parents) for link in self.links]


@kernel
def draw_poisson(
    cells: Block,
    parents: np.ndarray,
    profiles: Block,
    labels: np.ndarray,
    parent_weights: np.ndarray,
    profile_weights: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw rows of Poisson(weight × parent + weight × profile). A profile must have all genes of its cells.

    The genes' rates are laid end to end under one Poisson process, so that only genes with a count cost a draw.
    """
    capacity = 0
    for label in labels:
        capacity += profiles.indptr[label + 1] - profiles.indptr[label]
    data, indices = np.empty(capacity), np.empty(capacity, np.int32)
    indptr = np.zeros(len(parents) + 1, np.int32)
    inherited = np.zeros(cells.width)
    filled, wait = 0, rng.standard_exponential()
    for row, parent in enumerate(parents):
        for entry in range(cells.indptr[parent], cells.indptr[parent + 1]):
            inherited[cells.indices[entry]] = parent_weights[row] * cells.data[entry]
        weight, label = profile_weights[row], labels[row]
        for position in range(np.uint64(profiles.indptr[label]), np.uint64(profiles.indptr[label + 1])):
            gene = profiles.indices[position]
            wait -= inherited[gene] + weight * profiles.data[position]
            inherited[gene] = 0
            if wait < 0:
                data[filled], wait = _arrivals(-wait, rng)
                indices[filled] = gene
                filled += 1
        indptr[row + 1] = filled
    return data[:filled], indices[:filled], indptr


@inline
def _arrivals(remaining: float, rng: np.random.Generator) -> tuple[float, float]:
    """Count an arrival and those in the `remaining` time; also return the wait from then until the next."""
    count, wait = 1.0, rng.standard_exponential()
    if remaining > MAX_STEPPED_RATE:
        return count + rng.poisson(min(remaining, MAX_RATE)), wait
    while wait < remaining:
        count += 1
        wait += rng.standard_exponential()
    return count, wait - remaining
