"""New counts, and the normalised matrices that follow from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from scplug._core.jit import inline, kernel
from scplug._core.matrix import Matrix
from scplug._core.seeds import generator
from scplug._methods.oversampling.clusters import Clusters
from scplug._methods.oversampling.links import Link
from scplug._methods.oversampling.mosaic import BLEND, choose_sources, make_tape, mix_rows
from scplug._methods.oversampling.stack import as_block, as_csr

# A resampled cell takes a share of its rates, uniform in this range, from its parent. Sampling a cell again
# loses genes and its relatives add some; for UMI counts the two about cancel.
PARENT_SHARE = 0.2, 1.0
MAX_DISTORTION = 0.15  # of variance and of the number of non-zeros
N_TRIAL_CELLS, TRIAL_ENTRIES = 400, 2**22
MAX_RATE = 2.0**62  # numpy's Poisson sampler returns an int64
MAX_STEPPED_RATE = 4.0  # above it, a call to that sampler is faster than counting arrivals


class CountDraw:
    """Counts at the parent's library size, from the parent and its relatives, in one of two ways.

    A *resampled* cell is Poisson around their blend. Its fresh sampling noise teaches a classifier most, but is
    unlike that of deep or barely varying counts. A mosaic of them, rounded at random, is realistic at any depth.
    As many cells are resampled as the data allow; the first link's values are those that must stay realistic.
    """

    def __init__(
        self, counts: sparse.csr_array, links: Sequence[Link], clusters: Clusters, ceiling: float, seed: int
    ) -> None:
        self.counts, self.links, self.clusters, self.ceiling = as_block(counts), links, clusters, ceiling
        self.tape = make_tape(counts.shape[1], seed)
        self.sizes = Matrix.of(counts).row_sums()
        # Squared, so that the worse resampling suits the data, the less distortion is left in all.
        distortion = self._distortion(counts, generator(seed, "trial"))
        self.share_resampled = (MAX_DISTORTION / max(distortion, MAX_DISTORTION)) ** 2

    def __call__(self, parents: np.ndarray, rng: np.random.Generator) -> list[sparse.csr_array]:
        """Draw one cell per parent, in every linked matrix."""
        counts = self._draw(parents, rng.random(len(parents)) < self.share_resampled, rng)
        return [link.apply(counts, parents) for link in self.links]

    def _draw(self, parents: np.ndarray, resampled: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
        sources, starts = choose_sources(parents, self.clusters, rng)
        sizes, own = np.maximum(self.sizes[sources], 1), rng.uniform(*PARENT_SHARE, (len(parents), 1))
        shares = np.c_[own, (1 - own) * sizes[:, 1:] / sizes[:, 1:].sum(axis=1, keepdims=True)]
        weights = np.where(resampled[:, None], shares, 1) * self.sizes[parents, None] / sizes
        width = self.counts.width
        rates = mix_rows(self.counts, np.arange(width), sources, weights, self.tape, np.where(resampled, BLEND, starts))
        counts = as_csr(*draw_counts(*rates, resampled, rng), width)
        np.minimum(counts.data, self.ceiling, out=counts.data)
        return counts

    def _distortion(self, counts: sparse.csr_array, rng: np.random.Generator) -> float:
        """Find by what share resampling every cell would change the variance or the non-zeros, whichever is more."""
        labels = self.clusters.labels
        chances = np.where(self.clusters.sizes[labels] > 1, 1 / self.clusters.sizes[labels], 0)
        if not chances.any():
            return 0
        n_cells = min(N_TRIAL_CELLS, max(TRIAL_ENTRIES // counts.shape[1], 1))
        parents = rng.choice(len(labels), n_cells, p=chances / chances.sum())
        others = self.clusters.relatives(parents, 1, rng)[:, 0]
        logged = replace(self.links[0], logged=True).apply
        new = logged(self._draw(parents, np.ones(n_cells, bool), rng), parents)
        real, other = logged(counts[parents], parents), logged(counts[others], others)
        # The mean squared distance between independent cells is the sum of their variances.
        new_to_real, real_to_real = (np.square((rows - other).data).sum() for rows in (new, real))
        if real_to_real == 0:
            return 0
        return max(abs(2 * new_to_real / real_to_real - 2), abs(new.nnz / max(real.nnz, 1) - 1))


@kernel
def draw_counts(
    rates: np.ndarray, indices: np.ndarray, indptr: np.ndarray, resampled: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Overwrite sparse rates with counts of those means: Poisson in `resampled` rows, else rounded at random.

    The rates are laid end to end under one Poisson process, so that only genes with a count cost a draw.
    """
    first, filled, wait = 0, 0, rng.standard_exponential()
    for row in range(len(resampled)):
        for entry in range(first, indptr[row + 1]):
            if resampled[row]:
                count, wait = _arrivals(rates[entry], wait, rng)
            else:
                count = np.floor(rates[entry] + rng.random())
            rates[filled], indices[filled] = count, indices[entry]
            filled += count > 0
        first, indptr[row + 1] = indptr[row + 1], filled
    return rates[:filled], indices[:filled], indptr


@inline
def _arrivals(span: float, wait: float, rng: np.random.Generator) -> tuple[float, float]:
    """Count the arrivals in a `span` of time, given the `wait` for the first. Also return the wait that is left."""
    if span > MAX_STEPPED_RATE:
        return float(rng.poisson(min(span, MAX_RATE))), wait
    count = 0.0
    while wait < span:
        count += 1
        wait += rng.standard_exponential()
    return count, wait - span
