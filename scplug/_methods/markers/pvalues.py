"""The chance that shuffled labels give a group as many detecting cells as it has. Tables are groups × genes."""

from functools import partial

import numpy as np
from scipy.special import gammaln, ndtr

from scplug._core.jit import kernel
from scplug._core.threads import thread_map

NEGLIGIBLE = 1e-17  # relative to a float64 sum
MIN_JUMP = 1e-3  # as good as none, but safe to divide by
NEAR_MEAN = 0.01  # standard deviations, within which the saddlepoint formula is 0 / 0
TILE = 512  # genes, whose running moments stay in the first-level cache


def shuffle_pvalues(
    detected: np.ndarray, detected_in_strata: np.ndarray, groups: np.ndarray, strata: np.ndarray, n_jobs: int
) -> np.ndarray:
    """Find P(K ≥ k) when the cells' `groups` are shuffled within their `strata`: exactly, if there is only one."""
    n_groups, n_strata = len(detected), len(detected_in_strata)
    members = np.bincount(groups * n_strata + strata, minlength=n_groups * n_strata).reshape(n_groups, n_strata)
    if n_strata == 1:
        tail = partial(_exact_tail, gammaln(np.arange(len(groups) + 1) + 1), detected_in_strata[0].astype(np.int64))
    else:
        tail = partial(_stratified_tail, members.sum(axis=0), detected_in_strata)
    pvals = np.empty(detected.shape)
    rows = thread_map(lambda t: tail(members[t], detected[t]), range(n_groups), n_jobs=n_jobs, description="Testing")
    for group, row in enumerate(rows):
        pvals[group] = row
    return pvals


def adjusted(pvals: np.ndarray, n_tested: int) -> np.ndarray:
    """Apply Benjamini and Hochberg's adjustment within each group. Genes that were not tested have p = 1.

    SciPy's version spends a fifth of a whole run on a stable sort, which this does not need.
    """
    result = np.ones_like(pvals)
    for row, raw in zip(result, pvals, strict=True):
        genes = np.flatnonzero(raw < 1)
        genes = genes[raw[genes].argsort()[::-1]]
        row[genes] = np.minimum.accumulate(raw[genes] * n_tested / np.arange(len(genes), 0, -1))
    return np.minimum(result, 1, out=result)


@kernel
def _exact_tail(log_factorial: np.ndarray, totals: np.ndarray, members: np.ndarray, detected: np.ndarray) -> np.ndarray:
    """Sum the hypergeometric terms on the side of k on which they fall, each from the one before."""
    n_cells, size = len(log_factorial) - 1, members[0]
    pvals = np.ones(len(totals))
    for gene, total in enumerate(totals):
        k = np.int64(detected[gene])
        if k <= max(0, size + total - n_cells):
            continue
        upper = k * n_cells > size * total
        k = k if upper else k - 1
        # The 2 × 2 table: two of its cells shrink as k moves away from its mean, and two grow.
        agreeing, opposed = (k, n_cells - size - total + k), (size - k, total - k)
        (shrink_a, shrink_b), (grow_a, grow_b) = (opposed, agreeing) if upper else (agreeing, opposed)
        log_first = -log_factorial[n_cells]
        for margin in (size, n_cells - size, total, n_cells - total):
            log_first += log_factorial[margin]
        for cell in (shrink_a, shrink_b, grow_a, grow_b):
            log_first -= log_factorial[cell]
        term, terms, step = 1.0, 0.0, 0.0
        while term > NEGLIGIBLE * terms:
            terms += term
            term *= (shrink_a - step) * (shrink_b - step) / ((grow_a + step + 1) * (grow_b + step + 1))
            step += 1
        tail = np.exp(log_first + np.log(terms))
        pvals[gene] = tail if upper else 1 - tail
    return pvals


def _stratified_tail(
    stratum_sizes: np.ndarray, detected_in_strata: np.ndarray, members: np.ndarray, detected: np.ndarray
) -> np.ndarray:
    moments = _moments(stratum_sizes, detected_in_strata, members)
    uncertain = np.flatnonzero((detected > 0) & (moments[1] > 0))
    mean, variance, jump = moments.take(uncertain, axis=1)
    pvals = np.ones(len(detected))
    pvals[uncertain] = _saddlepoint_tail(detected[uncertain] - 0.5 - mean, variance, jump)
    return pvals


@kernel
def _moments(stratum_sizes: np.ndarray, detected_in_strata: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Find the mean and variance of K, a sum of hypergeometrics, and the size of the jumps in its upper tail.

    One hypergeometric's jump is its third cumulant over its variance. Strata that are skewed the other way
    cannot make up for a rare jump upwards, so they are left out of the average.
    """
    n_genes = detected_in_strata.shape[1]
    moments = np.empty((3, n_genes))
    for first in range(0, n_genes, TILE):
        mean, variance, third, fourth = np.zeros(TILE), np.zeros(TILE), np.zeros(TILE), np.zeros(TILE)
        for stratum, size in enumerate(stratum_sizes):
            if members[stratum] == 0:
                continue
            share = members[stratum] / size
            spread, skew = share * (1 - share) / max(size - 1, 1), (1 - 2 * share) / max(size - 2, 1)
            counts, n_cells = detected_in_strata[stratum, first : first + TILE], np.float64(size)
            for gene in range(len(counts)):
                count = np.float64(counts[gene])
                part, jump = spread * count * (n_cells - count), max(skew * (n_cells - 2 * count), 0.0)
                mean[gene] += share * count
                variance[gene] += part
                third[gene] += part * jump
                fourth[gene] += part * jump * jump
        for gene in range(min(TILE, n_genes - first)):
            moments[0, first + gene], moments[1, first + gene] = mean[gene], variance[gene]
            moments[2, first + gene] = max(fourth[gene] / max(third[gene], NEGLIGIBLE), MIN_JUMP)
    return moments


def _saddlepoint_tail(excess: np.ndarray, variance: np.ndarray, jump: np.ndarray) -> np.ndarray:
    """Approximate the chance that a count exceeds its mean by `excess`, which includes a continuity correction.

    The count is modelled as a shifted Poisson variable that moves in steps of `jump`, and its tail is found by
    Barndorff-Nielsen's formula for a lattice.
    """
    with np.errstate(all="ignore"):  # What is undefined is replaced below.
        ratio = jump * excess / variance
        log_ratio = np.log1p(ratio)
        root = np.copysign(np.sqrt(2 * variance * ((1 + ratio) * log_ratio - ratio)) / jump, excess)
        scaled = 2 * np.sinh(log_ratio / (2 * jump)) * np.sqrt(variance * (1 + ratio))
        deviate = root + np.log(scaled / root) / root
    spread = np.sqrt(variance)
    near = np.flatnonzero(np.abs(excess) < NEAR_MEAN * spread)
    deviate[near] = (excess[near] + jump[near] / 6) / spread[near]
    deviate[ratio <= -1] = -np.inf
    return ndtr(-deviate)
