"""Weighing a gain by the evidence behind it."""

import numpy as np

_NEGLIGIBLE = 0.01  # below this the weight is 1 for all purposes, and its formula cancels


def discount(excess: np.ndarray) -> np.ndarray:
    """Give the factor that turns a χ² statistic z² into the deviance of a Poisson count that is as skewed.

    `excess` is z times the statistic's skewness, which for a count is its relative excess over the expected one.
    χ² is far too large when a few rows are outliers in both variables; the deviance is not.
    """
    excess = np.maximum(excess, _NEGLIGIBLE)
    return 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2


def moments(values: np.ndarray, n_rows: int) -> tuple[float, float, float]:
    """Give the mean, variance and skewness of `values` padded with zeros to `n_rows`."""
    mean = values.sum() / n_rows
    deviations, n_zeros = values - mean, n_rows - len(values)
    squares = deviations * deviations
    variance = (squares.sum() + n_zeros * mean**2) / n_rows
    third = ((squares * deviations).sum() - n_zeros * mean**3) / n_rows
    return mean, variance, third / variance**1.5 if variance else 0.0
