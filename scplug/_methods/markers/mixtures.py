"""Gaussian mixtures of one variable, started and stopped like those of the R package mclust."""

from copy import deepcopy
from typing import TYPE_CHECKING

import numpy as np

from scplug._core.threads import progress

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

TOLERANCE = 1e-5  # of the relative change in log-likelihood
MOST_CLASSES = 20
MOST_POINTS = 2000  # So many quantiles stand in for all values while the number of classes is chosen.
MOST_STEPS = 100_000  # never reached: the tolerance ends a fit
ANY_CHANGE = np.finfo(float).max  # a tolerance at which `fit` returns after one step, without a warning


def classes_by_bic(values: np.ndarray) -> np.ndarray:
    """Classify by the mixture with unequal variances that has the best BIC. Codes run from 0, without gaps."""
    points, n_points = values[:, None], min(len(values), MOST_POINTS)
    thinned = np.sort(points, axis=0)[(2 * np.arange(n_points) + 1) * len(values) // (2 * n_points)]
    sizes = progress(range(1, MOST_CLASSES + 1), "Grouping genes")
    fits = [fit for n_classes in sizes if (fit := _fit(thinned, n_classes, shared_variance=False))]
    if not fits:
        return np.zeros(len(values), np.int64)
    best = min(fits, key=lambda fit: fit.bic(points))
    best = _fit(points, best.n_components, shared_variance=False) or best
    return np.unique(best.predict(points), return_inverse=True)[1]


def lower_component(values: np.ndarray) -> np.ndarray:
    """Mark the lower of two components that share a variance, or everything if there are no two."""
    points = values[:, None]
    if fit := _fit(points, 2, shared_variance=True):
        lower = fit.predict(points) == fit.means_.argmin()
        if lower.any():
            return lower
    return np.ones(len(values), bool)


def _fit(points: np.ndarray, n_classes: int, *, shared_variance: bool) -> "GaussianMixture | None":
    """Run EM from classes cut at quantiles. A fit in which a variance collapses gives None."""
    from sklearn.mixture import GaussianMixture  # Slow to import.

    values = points[:, 0]
    if len(np.unique(values)) <= n_classes:
        return None
    classes = _quantile_classes(values, n_classes)
    sizes = np.bincount(classes, minlength=n_classes)
    means = np.bincount(classes, values, n_classes) / np.maximum(sizes, 1)
    squares = np.bincount(classes, (values - means[classes]) ** 2, n_classes)
    variances = np.full((1, 1), squares.sum() / len(values)) if shared_variance else squares / np.maximum(sizes, 1)
    if not sizes.all() or variances.min() <= np.finfo(float).eps * values.var():
        return None
    mixture = GaussianMixture(
        n_classes,
        covariance_type="tied" if shared_variance else "spherical",
        reg_covar=0,
        weights_init=sizes / len(values),
        means_init=means[:, None],
        precisions_init=1 / variances,
        max_iter=MOST_STEPS,
        warm_start=True,
        random_state=0,
    )
    try:
        return _converged(mixture, points)
    except ValueError:
        return None


def _converged(mixture: "GaussianMixture", points: np.ndarray) -> "GaussianMixture":
    """Find the first parameters whose likelihood is within `TOLERANCE` of the one before.

    Scikit-learn's tolerance is absolute and its `fit` ends one step later, so the last steps are taken singly.
    """

    def tolerance() -> float:
        return TOLERANCE * (1 / len(points) + abs(mixture.lower_bound_))

    mixture.set_params(tol=ANY_CHANGE).fit(points)
    if mixture.n_components > 2:  # These take hundreds of steps, and most can be left to one call.
        mixture.set_params(tol=1.5 * tolerance()).fit(points).set_params(tol=ANY_CHANGE)
    while True:
        before = deepcopy(mixture)
        if not abs(mixture.fit(points).lower_bound_ - before.lower_bound_) > tolerance():
            return before


def _quantile_classes(values: np.ndarray, n_classes: int) -> np.ndarray:
    """Cut at equally spaced quantiles, more finely while some of them tie. A value on a cut goes up."""
    n_cuts = n_classes + 1
    while len(cuts := np.unique(np.quantile(values, np.linspace(0, 1, n_cuts)))) <= n_classes:
        n_cuts += 1 + n_cuts // 100
    cuts = np.delete(cuts, np.argsort(np.diff(cuts), kind="stable")[: len(cuts) - n_classes - 1])
    return np.searchsorted(cuts[1:-1], values, side="right")
