"""Everything that follows from how many cells of each group detect each gene. Tables are groups × genes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

PSEUDOCOUNT = 1e-9  # scanpy's, in fold changes


@dataclass(frozen=True)
class GroupCounts:
    """Detection and mean expression in each group of cells."""

    sizes: np.ndarray  # n, one per group
    detected: np.ndarray  # k
    means: np.ndarray
    cutoffs: np.ndarray  # the least value that counts as detected, one per gene

    @cached_property
    def totals(self) -> np.ndarray:
        """D, the number of cells that detect each gene."""
        return self.detected.sum(axis=0, dtype=np.int64)

    @property
    def n_tested(self) -> int:
        """How many genes some cell detects."""
        return int(np.count_nonzero(self.totals))

    @cached_property
    def scores(self) -> np.ndarray:
        """The specificity score k² / (n D). One division of whole numbers keeps equal scores equal."""
        scores = np.square(self.detected, dtype=float)
        scores /= np.outer(self.sizes.astype(float), np.maximum(self.totals, 1.0))
        return scores

    @property
    def fraction_in(self) -> np.ndarray:
        """P(gene | group)."""
        return self.detected / self.sizes[:, None]

    @property
    def fraction_out(self) -> np.ndarray:
        """P(gene | any other group)."""
        return (self.totals - self.detected) / self._n_others

    @property
    def posterior(self) -> np.ndarray:
        """P(group | gene)."""
        return self.detected / np.maximum(self.totals, 1)

    @property
    def tf_idf(self) -> np.ndarray:
        """P(gene | group), weighted by how few groups detect the gene at all."""
        return self.fraction_in * np.log(len(self.sizes) / np.maximum(np.count_nonzero(self.detected, axis=0), 1))

    @property
    def mutual_information(self) -> np.ndarray:
        """What each gene's detection tells about the group, in nats."""
        n_cells = self.sizes.sum()
        within = (self.sizes[:, None] / n_cells * _binary_entropy(self.fraction_in)).sum(axis=0)
        return np.maximum(_binary_entropy(self.totals / n_cells) - within, 0)

    def log_fold_changes(self, log_base: float | None) -> np.ndarray:
        """Compare each group's mean with that of all other cells, as scanpy does, in log2.

        Means of logged values are first unlogged. Without a `log_base` they are instead scaled as if all groups
        had the same mean library size.
        """
        inside = self.means.astype(float)
        outside = self._mean_of_others(inside)
        if log_base is None:
            overall = np.average(inside.sum(axis=1), weights=self.sizes)
            for means in inside, outside:
                libraries = means.sum(axis=1, keepdims=True)
                means *= overall / np.where(libraries > 0, libraries, 1)
        else:
            for means in inside, outside:
                np.expm1(np.multiply(means, np.log(log_base), out=means), out=means)
        inside += PSEUDOCOUNT
        outside += PSEUDOCOUNT
        return np.log2(np.divide(inside, outside, out=inside), out=inside).astype(np.float32)

    @property
    def _n_others(self) -> np.ndarray:
        return self.sizes.sum() - self.sizes[:, None]

    def _mean_of_others(self, means: np.ndarray) -> np.ndarray:
        sums = means * self.sizes[:, None]
        np.subtract(sums.sum(axis=0), sums, out=sums)
        return np.divide(sums, self._n_others, out=sums)


def _binary_entropy(probability: np.ndarray) -> np.ndarray:
    return entr(probability) + entr(1 - probability)


def ranking(scores: np.ndarray) -> np.ndarray:
    """Order each group's genes from the highest score, which must not be negative. Ties keep gene order."""
    # Sorting integers that carry a position in place of their last bits is several times faster than a stable sort.
    positions = (1 << scores.shape[1].bit_length()) - 1
    order = ~np.ascontiguousarray(scores, float).view(np.int64)
    order &= ~positions
    order |= np.arange(scores.shape[1])
    order.sort(axis=1)
    order &= positions
    for genes, row in zip(order, scores, strict=True):
        if (np.diff(row[genes]) > 0).any():  # Two scores differ only in those bits.
            genes[:] = np.argsort(-row, kind="stable")
    return order
