"""The coordinates in which the model works, which do not depend on the input's origin, unit or orientation."""

from dataclasses import dataclass

import numpy as np

ROUNDING = 1e-4  # Rows that differ by less than this share of their distance from the centre are equal.
MIN_DISTINCT = 12  # Fewer distinct rows could not make two clusters, so then their copies count as cells.
FLAT = 1e-10  # An axis with less than this share of the largest variance holds only rounding error.
FARTHEST = 1e6  # times the typical distance from the centre. Beside such a cell, the others' axes would look flat.
GRID = 2.0**-24  # Snapping to it removes the rounding error of a change of units, which would break ties anew.


@dataclass(frozen=True)
class Frame:
    """The map ``x = origin + y @ axes`` from the model's coordinates back to the input's."""

    origin: np.ndarray
    axes: np.ndarray


def distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the first of each set of equal rows, and which of those each row equals.

    Copies would each get a component without width. Rounding is allowed for, since a PCA does not keep them equal.
    """
    n, d = points.shape
    centred = points - np.median(_some(points).astype(float), axis=0)
    order = np.argsort(np.einsum("ij,j->i", centred, np.sin(np.arange(1, d + 1))))  # Equal rows become adjacent.
    centred = centred[order]
    # In one or two dimensions, many cells come that close by chance.
    tolerances = min(ROUNDING, n ** (-2 / d)) * np.abs(centred[1:]).max(axis=1)
    is_new = np.r_[True, np.abs(np.diff(centred, axis=0)).max(axis=1) > tolerances]
    if is_new.sum() < MIN_DISTINCT:
        return np.arange(n), np.arange(n)
    originals = np.empty(n, np.int64)
    originals[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[is_new.cumsum() - 1]
    return np.unique(originals, return_inverse=True)


def _some(points: np.ndarray) -> np.ndarray:
    """Take enough rows for a median."""
    return points[:: len(points) // 10_000 + 1]


def _check_reach(points: np.ndarray) -> None:
    sample = _some(points).astype(float)
    centre = np.median(sample, axis=0)
    distances = np.abs(sample - centre).max(axis=1)
    reach = np.maximum(points.max(axis=0) - centre, centre - points.min(axis=0)).max()
    if distances.any() and reach > FARTHEST * np.median(distances[distances > 0]):
        raise ValueError(
            f"A coordinate lies {reach:.3g} from the centre, over a million times as far as is typical, which would "
            "hide all other structure. Remove that cell, or check for a placeholder value."
        )


def standardise(points: np.ndarray) -> tuple[np.ndarray, Frame]:
    """Rotate points to their principal axes, drop the flat ones, and centre and scale all by medians."""
    _check_reach(points)
    mean = points.mean(axis=0, dtype=float)
    centred = points - mean
    extent = max(centred.max(), -centred.min())
    centred /= extent
    variances, axes = np.linalg.eigh(centred.T @ centred)
    axes = axes[:, variances > FLAT * variances[-1]][:, ::-1]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    rotated = centred @ axes
    centre = np.median(_some(rotated), axis=0)
    rotated -= centre
    distances = np.sqrt(np.einsum("ij,ij->i", rotated, rotated))
    unit = np.median(distances[distances > GRID])
    rotated /= unit * GRID
    np.rint(rotated, out=rotated)
    rotated *= GRID
    return rotated, Frame(mean + extent * axes @ centre, extent * unit * axes.T)
