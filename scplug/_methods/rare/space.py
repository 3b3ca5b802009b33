"""Principal components, fitted on some cells and applied to any."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from scplug._core.seeds import generator, sklearn_seed

POWER_ITERATIONS = 4


class Components(NamedTuple):
    """An affine map from genes to principal components."""

    loadings: np.ndarray  # genes × components
    origin: np.ndarray

    @classmethod
    def fit(cls, cells: sparse.csr_array, n_components: int, seed: int, weights: np.ndarray | float = 1) -> Self:
        """Find the components of `cells` after multiplying each gene by its weight."""
        centred = cells.toarray()
        means = centred.mean(axis=0)
        centred -= means
        centred *= weights
        axes = randomized_svd(
            centred, min(n_components, *centred.shape), n_iter=POWER_ITERATIONS, random_state=sklearn_seed(seed, "pca")
        )[2]
        loadings = np.ascontiguousarray((axes * weights).T, np.float32)
        return cls(loadings, means @ loadings)

    def __call__(self, cells: sparse.csr_array) -> np.ndarray:
        """Give the coordinates of `cells`."""
        return cells @ self.loadings - self.origin


def unit_rows(points: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. Rows of zeros stay as they are."""
    lengths = np.linalg.norm(points, axis=-1, keepdims=True)
    return points / np.where(lengths > 0, lengths, 1)


def random_cells(n_cells: int, n_drawn: int, seed: int) -> np.ndarray:
    """Mark `n_drawn` random cells, or all if there are no more."""
    return generator(seed, "cells").permutation(n_cells) < n_drawn
