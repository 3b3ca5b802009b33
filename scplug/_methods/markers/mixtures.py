"""Gaussian mixtures of one variable, started and stopped like those of the R package mclust."""

import numpy as np
from sklearn.mixture import GaussianMixture

from scplug._core.threads import progress

TOLERANCE = 1e-5  # of the relative change in log-likelihood
MOST_CLASSES = 20
MOST_STEPS = 100_000  # never reached: the tolerance ends a fit


def classes_by_bic(values: np.ndarray) -> np.ndarray:
    """Classify by the mixture with unequal variances that has the best BIC. Codes run from 0, without gaps."""
    points = values[:, None]
    sizes = progress(range(1, MOST_CLASSES + 1), "Grouping genes")
    fits = [fit for n_classes in sizes if (fit := _fit(points, n_classes, shared_variance=False))]
    if not fits:
        return np.zeros(len(values), np.int64)
    return np.unique(min(fits, key=lambda fit: fit.bic(points)).predict(points), return_inverse=True)[1]


def lower_component(values: np.ndarray) -> np.ndarray:
    """Mark the lower of two components that share a variance, or everything if there are no two."""
    points = values[:, None]
    if fit := _fit(points, 2, shared_variance=True):
        lower = fit.predict(points) == fit.means_.argmin()
        if lower.any():
            return lower
    return np.ones(len(values), bool)


def _fit(points: np.ndarray, n_classes: int, *, shared_variance: bool) -> GaussianMixture | None:
    """Run EM from classes cut at quantiles. A fit in which a variance collapses gives None."""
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
        _converge(mixture, points)
    except ValueError:
        return None
    return mixture


def _converge(mixture: GaussianMixture, points: np.ndarray) -> None:
    """Scikit-learn's tolerance is absolute, so it is set from the likelihood, and again once that has settled."""
    mixture.set_params(tol=np.finfo(float).max).fit(points)
    for slack in (30, 1):
        mixture.set_params(tol=slack * TOLERANCE * (1 / len(points) + abs(mixture.lower_bound_))).fit(points)


def _quantile_classes(values: np.ndarray, n_classes: int) -> np.ndarray:
    """Cut at equally spaced quantiles, more finely while some of them tie. A value on a cut goes up."""
    n_cuts = n_classes + 1
    while len(cuts := np.unique(np.quantile(values, np.linspace(0, 1, n_cuts)))) <= n_classes:
        n_cuts += 1 + n_cuts // 100
    cuts = np.delete(cuts, np.argsort(np.diff(cuts), kind="stable")[: len(cuts) - n_classes - 1])
    return np.searchsorted(cuts[1:-1], values, side="right")
