"""The coordinates in which the model works, which do not depend on the input's origin, unit or orientation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

FLAT = 1e-10  # An axis with less than this share of the largest variance holds only rounding error.
GRID = 2.0**-24  # Snapping to it removes the rounding error of a change of units, which would break ties anew.


@dataclass(frozen=True)
class Frame:
    """The map ``x = origin + y @ axes`` from the model's coordinates back to the input's."""

    origin: np.ndarray
    axes: np.ndarray


def distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the first of each set of equal rows, and which of those each row equals."""
    codes = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(points, copy=False), index=False))[0]
    return np.unique(codes, return_index=True)[1], codes


def standardise(points: np.ndarray) -> tuple[np.ndarray, Frame]:
    """Rotate distinct points to their principal axes, drop the flat ones, and centre and scale all by medians."""
    mean = points.mean(axis=0, dtype=float)
    centred = points - mean
    extent = max(centred.max(), -centred.min())
    centred /= extent
    variances, axes = np.linalg.eigh(centred.T @ centred)
    axes = axes[:, variances > FLAT * variances[-1]][:, ::-1]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    rotated = centred @ axes
    some = rotated[:: -(-len(rotated) // 10_000)]
    centre = np.median(some, axis=0)
    unit = np.median(np.linalg.norm(some - centre, axis=1))
    rotated -= centre
    rotated /= unit * GRID
    np.rint(rotated, out=rotated)
    rotated *= GRID
    return rotated, Frame(mean + extent * axes @ centre, extent * unit * axes.T)
