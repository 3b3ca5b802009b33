"""The normal-inverse-Wishart model, in homogeneous coordinates.

Write a cell as z = (1, x). A component's whole posterior is then one matrix, its *moments*
S = diag(κ₀, ψ) + Σ z zᵀ. Its corner is κₙ, the rest of its first row is κₙ times the mean, and the corner's Schur
complement is the scale matrix Ψₙ. The evidence depends only on the number of cells and on log det S.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

SMALLEST_SCALE = 1e-3  # of its expectation. Along an axis with tied values, ψ would otherwise shrink without end.


@dataclass(frozen=True)
class Prior:
    """The fixed part of the model, for `n_cells` centred cells."""

    n_cells: int
    mean_precision: float  # κ₀
    degrees_of_freedom: float  # ν₀
    expected_scale: np.ndarray  # (d,), the mean of the exponential prior on ψ
    alpha: float | None  # or None to give it a Gamma(1, 1) prior

    @cached_property
    def size_terms(self) -> np.ndarray:
        """The part of a component's log posterior that depends on its size alone, for sizes from 0."""
        d, sizes = len(self.expected_scale), np.arange(self.n_cells + 2)
        freedom = self.degrees_of_freedom + sizes
        gamma_ratios = gammaln(freedom[1:] / 2) - gammaln((freedom[1:] - d) / 2)
        evidence = np.r_[0, np.cumsum(gamma_ratios - d / 2 * np.log(np.pi))]
        evidence += (freedom - d) / 2 * np.log(self.mean_precision + sizes)
        return evidence + gammaln(np.maximum(sizes, 1))

    def empty_moments(self, scale: np.ndarray) -> np.ndarray:
        """Make the moments of a component without cells, given ψ."""
        return np.diag(np.r_[self.mean_precision, scale])


def homogeneous(points: np.ndarray) -> np.ndarray:
    """Put a column of ones before the coordinates."""
    return np.column_stack([np.ones(len(points)), points])


def scatter_matrices(cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Sum z zᵀ over the cells of each label: (K, d + 1, d + 1)."""
    groups = np.split(cells[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1])
    return np.stack([group.T @ group for group in groups])


def means_and_covariances(scatters: np.ndarray, scale: np.ndarray, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """Find the posterior expectations of μ, (K, d), and of Σ, (K, d, d)."""
    moments, sizes = scatters + prior.empty_moments(scale), scatters[:, 0, 0]
    means = moments[:, 0, 1:] / moments[:, 0, :1]
    scales = moments[:, 1:, 1:] - moments[:, 1:, :1] * means[:, None, :]
    return means, scales / (prior.degrees_of_freedom + sizes - means.shape[1] - 1)[:, None, None]


def draw_scale(scatters: np.ndarray, scale: np.ndarray, prior: Prior, rng: np.random.Generator) -> np.ndarray:
    """Draw each component's Σ⁻¹ by Bartlett's decomposition, then ψ given those."""
    roots, sizes = np.linalg.cholesky(scatters + prior.empty_moments(scale))[:, 1:, 1:], scatters[:, 0, 0]
    axes = np.arange(roots.shape[1])
    bartlett = np.tril(rng.standard_normal(roots.shape), -1)
    bartlett[:, axes, axes] = np.sqrt(rng.chisquare(prior.degrees_of_freedom + sizes[:, None] - axes))
    precisions = np.square(np.linalg.solve(roots.mT, bartlett)).sum(axis=(0, 2))
    shape = 1 + len(sizes) * prior.degrees_of_freedom / 2
    drawn = rng.gamma(shape, 1 / (1 / prior.expected_scale + precisions / 2))
    return np.maximum(drawn, SMALLEST_SCALE * prior.expected_scale)


def draw_concentration(alpha: float, n_components: int, n_cells: int, rng: np.random.Generator) -> float:
    """Update α under its Gamma(1, 1) prior, with Escobar and West's auxiliary variable."""
    rate = 1 - np.log(rng.beta(alpha + 1, n_cells))
    shape = n_components + (rng.random() * (n_components + n_cells * rate) < n_components)
    return rng.gamma(shape, 1 / rate)


def log_hyperprior(alpha: float, scale: np.ndarray, prior: Prior) -> float:
    """Sum the terms of the log posterior that belong to no component."""
    urn = gammaln(alpha) - gammaln(alpha + prior.n_cells)
    scale_density = -np.sum(scale / prior.expected_scale + np.log(prior.expected_scale))
    return urn + scale_density - (alpha if prior.alpha is None else 0)
